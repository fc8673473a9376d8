#!/usr/bin/env bash
# Usage: freeze.sh PG_CONFIG
# Records this version's generated schema, which later versions are tested against.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
frozen=sql/releases/distid--$VERSION.sql
[[ ! -e $ROOT/$frozen ]] || die "$VERSION is already frozen" \
    "Raise the version and add an upgrade script. If $VERSION is unreleased, remove $frozen first."
make_scratch

"$SCRIPTS/build.sh" "$1" "$SCRATCH"
mkdir -p "$ROOT/sql/releases"
# Without the comments that give source line numbers, which would soon be wrong.
sed -E '/^-- [^ ]+\.rs:[0-9]+$/d; /^\/\* <.* connected objects> \*\/$/d' \
    "$SCRATCH/extension/distid--$VERSION.sql" | cat --squeeze-blank >"$ROOT/$frozen"
say "Wrote $frozen"
