#!/usr/bin/env bash
# Usage: [DESTDIR=DIR] install.sh PG_CONFIG
# Installs distid into that PostgreSQL: what make all has built if that is current, or else a new build.
# Only the copy may use sudo.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"

# By the time of change, since a file that is unpacked over another brings its own time of modification.
is_current() {
    local newer
    [[ -e $1/built ]] &&
        newer=$(find "$ROOT"/{Cargo.*,LICENSE,distid.control,pgrx-config,sql,src} -cnewer "$1/built") &&
        [[ -z $newer ]]
}

if ! { have "$1" && bundle=$(kept_bundle "$1") && is_current "$bundle"; }; then
    PG_CONFIG=$1 "$SCRIPTS/setup.sh"
    make_scratch
    bundle=$SCRATCH
    "$SCRIPTS/build.sh" "$1" "$bundle"
fi
"$bundle/install.sh" "$1"
