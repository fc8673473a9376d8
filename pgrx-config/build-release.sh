#!/usr/bin/env bash
# Usage: build-release.sh PG_CONFIG VERSION
# Builds an earlier release from its commit, for the tests of compatibility, and prints the
# directory that holds its library, control file and script.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG VERSION"
use_postgres "$1"
case $2 in
0.1.0) commit=898aae8ce13ba239c90aa2db838268e3a7ee7e45 ;;
0.2.0) commit=65e1c290093659db4eadab8c1e1a47e3ed1dee99 ;;
*) die "the commit of release $2 is not known" "Add it to $0." ;;
esac
tree=$TARGET_DIR/releases/$2/source
built=$TARGET_DIR/releases/$2/pg$PG_MAJOR

mkdir -p "$tree" "$built"
exec {lock}>"$TARGET_DIR/releases/lock"
flock "$lock"
if [[ ! -e $built/distid.control ]]; then
    git -C "$ROOT" cat-file -e "$commit" ||
        die "release $2 is not in this checkout's history" "Clone the repository, or run git fetch --unshallow."
    git -C "$ROOT" archive "$commit" | tar --extract --no-same-owner --no-same-permissions -C "$tree"
    cd "$tree"
    # The build cache is shared, for its dependencies. Under the same name, this library would
    # replace the present one there without cargo noticing.
    sed -i 's/^\[lib\]$/&\nname = "distid_release"/' Cargo.toml
    provide_xlocale
    # These releases link libpq.
    PQ_LIB_DIR=$("$PG_CONFIG" --libdir) CARGO_TARGET_DIR=$TARGET_DIR cargo build \
        --locked --release --package distid \
        --no-default-features --features "pg$PG_MAJOR" \
        --config profile.release.package.distid.opt-level=0 \
        --config profile.release.package.distid-logic.opt-level=0
    install -m 755 "$TARGET_DIR/release/libdistid_release.so" "$built/distid.so"
    cp "$ROOT/sql/releases/distid--$2.sql" "$built"
    sed "s/@CARGO_VERSION@/$2/" distid.control >"$built/distid.control"
fi
echo "$built"
