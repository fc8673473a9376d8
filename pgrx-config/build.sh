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
cargo build --locked --release --package distid "${FOR_MAJOR[@]}"
install -D -m 755 "$TARGET_DIR/release/libdistid.so" "$bundle/lib/distid.so"
"$SCRIPTS/lay-out.sh" "$PG_CONFIG" "$bundle"
