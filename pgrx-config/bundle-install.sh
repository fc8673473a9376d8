#!/bin/sh
# Usage: [DESTDIR=DIR] install.sh [PG_CONFIG]
# Copies distid into a PostgreSQL installation, through sudo if its directories need that.
set -eu

built_for=@PG_MAJOR@
bundle=$(dirname "$0")
pg_config=${1:-pg_config}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

# copy MODE DIR FILE...
# install(1) replaces a file and never writes into it, so a running server keeps its old library.
copy() {
    mode=$1 directory=${DESTDIR:-}$2
    shift 2
    set -- install -D -m "$mode" -t "$directory" "$@"
    if mkdir -p "$directory" 2>/dev/null && [ -w "$directory" ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        echo "==> Using sudo to copy into $directory" >&2
        sudo "$@"
    else
        die "cannot write to $directory" "Run this as the owner of that directory."
    fi
}

version=$("$pg_config" --version) ||
    die "cannot run $pg_config" "Give the path of your server's pg_config as the argument."
case $version in
"PostgreSQL $built_for"[!0-9]*) ;;
*) die "this build of distid is for PostgreSQL $built_for, but $pg_config belongs to $version" \
    "Name the pg_config of PostgreSQL $built_for, or use a build for that version." ;;
esac

umask 022
copy 755 "$("$pg_config" --pkglibdir)" "$bundle"/lib/*
copy 644 "$("$pg_config" --sharedir)/extension" "$bundle"/extension/*
