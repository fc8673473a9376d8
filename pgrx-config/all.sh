#!/usr/bin/env bash
# Usage: all.sh PG_CONFIG
# Builds a bundle that stays, so that a later sudo make install needs no Rust.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
use_postgres "$1"
bundle=$(kept_bundle "$1")

rm -rf "$bundle"
mkdir -p "$bundle"
# A file that is edited during the build must count as newer than the bundle.
touch "$bundle/started"
"$SCRIPTS/build.sh" "$1" "$bundle"
mv "$bundle/started" "$bundle/built"
