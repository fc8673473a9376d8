#!/usr/bin/env bash
# Usage: [DESTDIR=DIR] uninstall.sh PG_CONFIG
# Removes the files that this version installs into that PostgreSQL, and no others.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
make_scratch

"$SCRIPTS/lay-out.sh" "$1" "$SCRATCH"
"$SCRATCH/install.sh" --remove "$1"
