#!/usr/bin/env bash
# Usage: build.sh PG_CONFIG DIR
# Builds the extension in release mode and lays it out in DIR with its installer.
# Every way of installing starts from this bundle.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG DIR"
use_postgres "$1"
bundle=$(realpath -m "$2")
make_scratch

say "Building distid $VERSION for PostgreSQL $PG_MAJOR (the first build takes a few minutes)"
cd "$ROOT"
provide_xlocale
# Builds for all versions write the same library file, which cargo-pgrx reads after cargo unlocks it.
flock "$TARGET_DIR/distid.lock" cargo-pgrx pgrx package --package distid --pg-config "$PG_CONFIG" \
    --no-default-features --features "pg$PG_MAJOR" --out-dir "$SCRATCH" >/dev/null

install -D -m 755 -t "$bundle/lib" "$SCRATCH$("$PG_CONFIG" --pkglibdir)/distid.so"
install -D -m 644 -t "$bundle/extension" "$SCRATCH$("$PG_CONFIG" --sharedir)"/extension/*
install -m 644 LICENSE "$bundle"
sed "s/@PG_MAJOR@/$PG_MAJOR/" "$SCRIPTS/bundle-install.sh" >"$bundle/install.sh"
chmod 755 "$bundle/install.sh"
