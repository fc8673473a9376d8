#!/usr/bin/env bash
# Usage: lay-out.sh PG_CONFIG DIR
# Writes all of a bundle but its library into DIR, which takes no compiler.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG DIR"
use_postgres "$1"
bundle=$(realpath -m "$2")
cd "$ROOT"

extension=$bundle/extension
mkdir -p "$extension"
sed "s/@CARGO_VERSION@/$VERSION/" distid.control >"$extension/distid.control"
script=$extension/distid--$VERSION.sql
"$SCRIPTS/assemble.sh" extension >"$script"
# The install script can run over an older schema. So an update is the steps of its own release and of
# each later one, and then that script.
mapfile -t steps < <(printf '%s\n' sql/updates/*.sql | sort --version-sort)
for first in "${!steps[@]}"; do
    "$SCRIPTS/assemble.sh" update |
        cat "${steps[@]:first}" - >"$extension/distid--$(basename "${steps[first]}" .sql)--$VERSION.sql"
done
"$SCRIPTS/assemble.sh" update >"$extension/distid--moved--$VERSION.sql"
# The portable edition counts as a version of its own, which only a superuser may name.
echo 'trusted = false' >"$extension/distid--portable.control"
cp sql/editions/adopt_check.sql "$extension/distid--portable.sql"
"$SCRIPTS/assemble.sh" adoption >"$extension/distid--portable--$VERSION.sql"
install -m 644 LICENSE "$bundle"
sed "s/@PG_MAJOR@/$PG_MAJOR/" "$SCRIPTS/bundle-install.sh" >"$bundle/install.sh"
chmod 755 "$bundle/install.sh"
