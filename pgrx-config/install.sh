#!/usr/bin/env bash
# Usage: [DESTDIR=DIR] install.sh PG_CONFIG
# Builds distid and installs it into that PostgreSQL. Only the copy may use sudo.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
make_scratch

"$SCRIPTS/build.sh" "$1" "$SCRATCH"
"$SCRATCH/install.sh" "$1"
