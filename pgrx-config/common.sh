# shellcheck shell=bash disable=SC2034
# Sourced by the scripts beside it. They print progress on stderr and results on stdout.

set -euo pipefail
shopt -s inherit_errexit
# Servers run as another user when we are root, and must be able to read what we write.
umask 022

SCRIPTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
ROOT=$(dirname "$SCRIPTS")
TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$ROOT/target}")
# shellcheck source=versions.sh
source "$SCRIPTS/versions.sh"

VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$ROOT/Cargo.toml")

# Tools that set-up builds or downloads. Root's home is closed to the servers' user.
if ((EUID == 0)); then
    CACHE_DIR=${DISTID_CACHE:-/var/cache/distid}
else
    CACHE_DIR=${DISTID_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/distid}
fi
LINTERS_ROOT=$CACHE_DIR/linters
ACTIONLINT_ROOT=$CACHE_DIR/actionlint-$ACTIONLINT_VERSION
CARGO_DENY_ROOT=$CACHE_DIR/cargo-deny-$CARGO_DENY_VERSION
PATH=$PATH:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$1" >&2
    (($# < 2)) || printf 'hint: %s\n' "$2" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# PostgreSQL refuses to run as root.
as_server_user() {
    if ((EUID == 0)); then
        setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

# Creates an archive whose files belong to root.
tar_of_root() { tar --create --sort=name --owner=0 --group=0 --numeric-owner "$@"; }

pg_major() { "$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'; }

require_supported() {
    [[ " ${PG_MAJORS[*]} " == *" $1 "* ]] ||
        die "PostgreSQL $1 is not supported, only ${PG_MAJORS[0]} to ${PG_MAJORS[-1]}" \
            "Install one of those (see docs/install.md) and pass PG_CONFIG=/path/to/pg_config."
}

# Sets PG_CONFIG, PG_MAJOR and cargo's options FOR_MAJOR, and points cargo at that installation.
use_postgres() {
    have "$1" || die "cannot run $1" "Pass PG_CONFIG=/path/to/pg_config, or run make setup."
    PG_MAJOR=$(pg_major "$1")
    require_supported "$PG_MAJOR"
    FOR_MAJOR=(--no-default-features --features "pg$PG_MAJOR")
    # The pgrx for 19 declares Rust 1.96, but its pinned version compiles with 1.95.
    ((PG_MAJOR < 19)) || FOR_MAJOR+=(--ignore-rust-version)
    # One spelling for each installation, since a new one makes pgrx generate its bindings again.
    PG_CONFIG=$("$1" --bindir)/pg_config
    [[ -x $PG_CONFIG ]] || PG_CONFIG=$(realpath "$(command -v "$1")")
    export PG_CONFIG PGRX_PG_CONFIG_PATH=$PG_CONFIG
}

# Where make all leaves its bundle for that PostgreSQL. Not in TARGET_DIR, since sudo drops CARGO_TARGET_DIR.
kept_bundle() { echo "$ROOT/target/bundles/$({ "$1" --version && "$1" --bindir; } | cksum | cut -d ' ' -f 1)"; }

# conda-forge's PostgreSQL 18 includes xlocale.h, which glibc 2.26 removed. The stand-in has one path
# for all versions and checkouts that share a build cache, since a new path rebuilds pgrx.
provide_xlocale() {
    local include=$TARGET_DIR/include
    mkdir -p "$include"
    [[ -e $include/xlocale.h ]] || echo '#include <locale.h>' >"$include/xlocale.h"
    export C_INCLUDE_PATH=${C_INCLUDE_PATH:+$C_INCLUDE_PATH:}$include
}

# Sets SCRATCH to a new directory that every user can read, and removes it on exit.
make_scratch() {
    SCRATCH=$(mktemp -d -t distid.XXXXXX)
    trap 'rm -rf "$SCRATCH"' EXIT
    chmod 755 "$SCRATCH"
}
