#!/usr/bin/env bash
# Usage: stage.sh PG_CONFIG [DIR]
# Builds distid into a private copy of that PostgreSQL and prints the copy's bin directory.
# DIR must be new or empty. The default is a new temporary directory, which is yours to remove.
source "$(dirname "$0")/common.sh"

(($# == 1 || $# == 2)) || die "usage: $0 PG_CONFIG [DIR]"
stage=${2:-$(mktemp -u -t distid-stage.XXXXXXXXXX)}

bin=$("$SCRIPTS/copy-postgres.sh" "$1" "$stage")
if ! DESTDIR=$stage "$SCRIPTS/install.sh" "$1"; then
    find "$stage" -mindepth 1 -delete
    exit 1
fi
echo "$bin"
