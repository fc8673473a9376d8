#!/bin/sh
# Usage: [DESTDIR=DIR] install.sh [--remove] [PG_CONFIG]
# Copies distid into a PostgreSQL installation, or removes it, through sudo if its directories need that.
set -eu

built_for=@PG_MAJOR@
bundle=$(dirname "$0")
action=copy
if [ "${1:-}" = --remove ]; then
    action=remove
    shift
fi
pg_config=${1:-pg_config}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

# as_writer COMMAND...: runs it with the right to write to $directory.
as_writer() {
    if mkdir -p "$directory" 2>/dev/null && [ -w "$directory" ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        echo "==> Using sudo to write to $directory" >&2
        sudo "$@"
    else
        die "cannot write to $directory" "Run this as the owner of that directory."
    fi
}

# place MODE DIR FILE...
place() {
    mode=$1 directory=${DESTDIR:-}$2
    shift 2
    if [ "$action" = copy ]; then
        # install(1) replaces a file and never writes into it, so a running server keeps its old library.
        as_writer install -D -m "$mode" -t "$directory" "$@"
    elif [ -d "$directory" ]; then
        for file in "$@"; do
            shift
            set -- "$@" "$directory/${file##*/}"
        done
        as_writer rm -f -- "$@"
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
place 755 "$("$pg_config" --pkglibdir)" "$bundle/lib/distid.so"
place 644 "$("$pg_config" --sharedir)/extension" "$bundle"/extension/*
