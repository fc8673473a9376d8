#!/usr/bin/env bash
# Usage: dist.sh DIR
# Writes the source archive that PGXN takes into DIR, and prints its path.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 DIR"
[[ -e $ROOT/.git ]] || die "$ROOT is not a git checkout" "Clone the repository, and run this there."
have zip || die "zip is missing" "Install the package zip."
mkdir -p "$1"
name=distid-$VERSION
archive=$(realpath "$1")/$name.zip
make_scratch
mkdir "$SCRATCH/$name"
cd "$ROOT"

# The archive is published, so a file that git does not know goes in only if a build may read it.
{
    git ls-files -z
    git ls-files -z --others --exclude-standard 'pgrx-config/*.sh' 'sql/*.sql' 'src/*.rs'
} | while IFS= read -rd '' file; do
    [[ ! -e $file ]] || printf '%s\0' "$file"
done | xargs -0 cp --parents --target-directory "$SCRATCH/$name"
# META.json names this file, since pgxn load passes over an extension whose file is not SQL.
schema=$SCRATCH/$name/sql/releases/distid--$VERSION.sql
[[ -e $schema ]] || "$SCRIPTS/assemble.sh" extension >"$schema"

cd "$SCRATCH"
zip --quiet --recurse-paths -X source.zip "$name"
mv source.zip "$archive"
echo "$archive"
