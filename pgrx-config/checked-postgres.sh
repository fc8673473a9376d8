#!/usr/bin/env bash
# Usage: checked-postgres.sh PG_CONFIG
# Builds that major version of PostgreSQL from Debian's source package, once, with assertions and
# with the marks that valgrind needs, and prints its pg_config.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
use_postgres "$1"
prefix=$CACHE_DIR/postgresql-$PG_MAJOR-checked
package=postgresql-$PG_MAJOR
contrib=(btree_gist citext pgcrypto postgres_fdw uuid-ossp)

# From the source side of the machine's repositories, with lists of our own.
fetch_source() {
    local file version options=(-qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/parts")
    options+=(-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    mkdir -p parts lists/partial
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [[ ! -e $file ]] || sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"parts/${file##*/}"
    done
    apt-get "${options[@]}" update || say "Some lists were not updated; going on with the others"
    # A mirror may list a version whose source it does not hold.
    for version in $(apt-cache "${options[@]}" madison "$package" | cut -d'|' -f2 | sort -rV); do
        ! apt-get "${options[@]}" source --download-only "$package=$version" || break
    done
    compgen -G '*.orig.tar.bz2' || die "no repository has the source of $package" "Name another PG_CONFIG."
    # Debian's patches only fit PostgreSQL to Debian's directories.
    tar --extract --strip-components=1 --no-same-owner --file ./*.orig.tar.bz2
}

build() {
    ./configure --prefix="$prefix" --enable-cassert --with-openssl --with-uuid=e2fs --with-icu --with-libxml \
        --without-readline --with-system-tzdata=/usr/share/zoneinfo CFLAGS='-O1 -g1' CPPFLAGS=-DUSE_VALGRIND
    # Under another make, PostgreSQL's would not generate its headers.
    unset MAKELEVEL MAKEFLAGS
    make --jobs "$(nproc)"
    for directory in . "${contrib[@]/#/contrib/}"; do
        make --jobs "$(nproc)" -C "$directory" install
    done
    cp src/tools/valgrind.supp "$prefix"
}

if [[ ! -e $prefix/valgrind.supp ]]; then
    have apt-get || die "PostgreSQL's source comes from apt-get, which is missing" "Run this on Debian or Ubuntu."
    say "Building PostgreSQL $PG_MAJOR with assertions into $prefix, which takes a few minutes"
    make_scratch
    cd "$SCRATCH"
    fetch_source >&2
    build >/dev/null
fi
echo "$prefix/bin/pg_config"
