#!/usr/bin/env bash
# Usage: build.sh PG_CONFIG DIR
# Builds the extension in release mode and lays it out in DIR with its installer.
# Every way of installing starts from this bundle.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG DIR"
use_postgres "$1"
bundle=$(realpath -m "$2")

say "Building distid $VERSION for PostgreSQL $PG_MAJOR (the first build takes a few minutes)"
cd "$ROOT"
provide_xlocale
# Builds for all versions write the same library file, which is copied after cargo unlocks it.
exec {lock}>"$TARGET_DIR/distid.lock"
flock "$lock"
cargo build --locked --release --package distid --no-default-features --features "pg$PG_MAJOR"
install -D -m 755 "$TARGET_DIR/release/libdistid.so" "$bundle/lib/distid.so"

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
# The portable edition counts as a version of its own, which only a superuser may name.
echo 'trusted = false' >"$extension/distid--portable.control"
cp sql/editions/adopt_check.sql "$extension/distid--portable.sql"
"$SCRIPTS/assemble.sh" adoption >"$extension/distid--portable--$VERSION.sql"
install -m 644 LICENSE "$bundle"
sed "s/@PG_MAJOR@/$PG_MAJOR/" "$SCRIPTS/bundle-install.sh" >"$bundle/install.sh"
chmod 755 "$bundle/install.sh"
