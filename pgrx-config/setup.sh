#!/usr/bin/env bash
# Usage: [PG_CONFIG=...] setup.sh [package] [test] [lint] [checked]
# Installs what is missing to build distid, and to do what the arguments name.
source "$(dirname "$0")/common.sh"

PG_CONFIG=${PG_CONFIG:-pg_config}
missing=()

# need PACKAGE CHECK...: Debian's PACKAGE is missing unless CHECK succeeds.
need() { [[ " ${missing[*]} " == *" $1 "* ]] || "${@:2}" &>/dev/null || missing+=("$1"); }

exists() { compgen -G "$1"; }

have_apt() { have apt-get && { ((EUID == 0)) || have sudo; }; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() {
    [[ -z ${lists_updated:-} ]] || return 0
    say "Updating the package lists"
    as_root apt-get -qq update >&2 || say "Some lists were not updated; going on with the others"
    lists_updated=yes
}

have_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] || exists '/usr/lib/llvm-*/lib/libclang.so' ||
        exists '/usr/lib*/libclang.so*'
}

need_postgres() {
    local major bindir
    if have "$PG_CONFIG" && "$PG_CONFIG" --version &>/dev/null; then
        major=$(pg_major "$PG_CONFIG")
        bindir=$("$PG_CONFIG" --bindir)
    elif [[ $PG_CONFIG != pg_config ]]; then
        die "cannot run $PG_CONFIG" "PG_CONFIG must name the pg_config program of a PostgreSQL."
    elif have_apt; then
        # A server that is installed without its headers, or else the system's default version.
        major=$(exists '/usr/lib/postgresql/*/bin/postgres' | cut -d/ -f5 | sort -n | tail -n1) || {
            update_package_lists
            major=$(LC_ALL=C apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-//p')
        }
        bindir=/usr/lib/postgresql/$major/bin
    else
        missing+=(postgresql postgresql-server-dev-all)
        return
    fi
    require_supported "$major"

    if [[ $bindir == /usr/lib/postgresql/* ]]; then
        need "postgresql-$major" test -x "$bindir/postgres"
        need "postgresql-server-dev-$major" test -e "/usr/include/postgresql/$major/server/postgres.h"
    elif [[ ! -x $bindir/postgres || ! -e $("$PG_CONFIG" --includedir-server)/postgres.h ]]; then
        die "the PostgreSQL in $bindir lacks its server or the server's headers" \
            "Install its server and development packages, or pass another PG_CONFIG."
    fi
}

need_for_build() {
    need_postgres
    need build-essential have cc
    need libclang-dev have_libclang
    need perl have perl
}

# Without apt, package.sh leaves out what it has no tool for, and says so.
need_for_package() {
    have_apt || return 0
    need rpm have rpmbuild
    need zip have zip
    if have "$PG_CONFIG" && (($(pg_major "$PG_CONFIG") >= 18)); then
        need umoci have umoci
    fi
}

need_for_clients() {
    need nodejs have node
    need npm have npm
    need python3-venv python3 -c 'import ensurepip'
    need default-jdk-headless have javac
}

need_for_test() {
    need redis-server have redis-server
    need openssl have openssl
    need pgbouncer have pgbouncer
    need php-cli have php
    need php-pgsql php --ri pdo_pgsql
    need_for_clients
    for gem in railties activerecord pg; do
        need "ruby-$gem" gem list --installed --exact "$gem"
    done
    need git have git
    need umoci have umoci
    need dpkg-dev have dpkg-shlibdeps
    need rpm have rpmbuild
    need zip have zip
    need unzip have unzip
    need pgxnclient have pgxn
    need libpostgresql-jdbc-java test -e /usr/share/java/postgresql.jar
    need prometheus have promtool
    need prometheus-postgres-exporter have prometheus-postgres-exporter
}

need_for_lint() {
    need shellcheck have shellcheck
    need rubocop have rubocop
    need checkstyle have checkstyle
    need_for_clients
}

need_for_checked() {
    need valgrind have valgrind
    need bison have bison
    need flex have flex
    need bzip2 have bzip2
    need pkg-config have pkg-config
    need libicu-dev pkg-config --exists icu-uc
    need libssl-dev pkg-config --exists openssl
    need libxml2-dev pkg-config --exists libxml-2.0
    need uuid-dev pkg-config --exists uuid
    need zlib1g-dev pkg-config --exists zlib
}

install_missing() {
    ((${#missing[@]} > 0)) || return 0
    have_apt || die "these are missing, by their Debian names: ${missing[*]}" \
        "Install them with your system's package manager, then run this again."
    update_package_lists
    say "Installing ${missing[*]}"
    as_root "$SCRIPTS/apt.sh" "${missing[@]}"
}

install_python_linters() {
    local stamp=$LINTERS_ROOT/installed
    [[ ! -e $stamp || $(<"$stamp") != "${PYTHON_LINTERS[*]}" ]] || return 0
    say "Installing ${PYTHON_LINTERS[*]} into $LINTERS_ROOT"
    python3 -m venv --clear "$LINTERS_ROOT"
    "$LINTERS_ROOT/bin/pip" install --quiet "${PYTHON_LINTERS[@]}"
    echo "${PYTHON_LINTERS[*]}" >"$stamp"
}

install_cargo_deny() {
    [[ ! -x $CARGO_DENY_ROOT/bin/cargo-deny ]] || return 0
    say "Installing cargo-deny $CARGO_DENY_VERSION into $CARGO_DENY_ROOT"
    if have micromamba && micromamba create --yes --quiet --prefix "$CARGO_DENY_ROOT" \
        --override-channels --channel conda-forge "cargo-deny==$CARGO_DENY_VERSION" >&2; then
        return
    fi
    say "Building it, which takes a few minutes; micromamba would download it"
    cargo install --quiet --locked --debug --root "$CARGO_DENY_ROOT" "cargo-deny@$CARGO_DENY_VERSION"
}

# Debian has no actionlint, and its source takes Go.
install_actionlint() {
    if have micromamba && [[ ! -x $ACTIONLINT_ROOT/bin/actionlint ]]; then
        say "Installing actionlint $ACTIONLINT_VERSION into $ACTIONLINT_ROOT"
        micromamba create --yes --quiet --prefix "$ACTIONLINT_ROOT" \
            --override-channels --channel conda-forge "actionlint==$ACTIONLINT_VERSION" >&2
    fi
}

have cargo || die "cargo is not on PATH" "Install Rust with rustup, and run make without sudo."

need_for_build
for purpose in "$@"; do
    case $purpose in
    package) need_for_package ;;
    test) need_for_test ;;
    lint) need_for_lint ;;
    checked) need_for_checked ;;
    *) die "usage: $0 [package] [test] [lint] [checked]" ;;
    esac
done
install_missing
if [[ " $* " == *" lint "* ]]; then
    install_python_linters
    install_cargo_deny
    install_actionlint
fi
