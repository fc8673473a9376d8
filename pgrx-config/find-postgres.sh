#!/usr/bin/env bash
# Usage: [PG_CONFIG_<MAJOR>=...] find-postgres.sh MAJOR
# Prints the pg_config of that major version: the one given, else conda-forge's if it has one and
# micromamba is on PATH, else one that is installed. Versions from one source are of one age, which
# pg_upgrade needs: it fails from Debian's 15.20 to conda-forge's 18.6 for any table.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 MAJOR"
major=$1
require_supported "$major"
given=PG_CONFIG_$major
prefix=$CACHE_DIR/postgresql-$major

usable() {
    have "$1" && [[ $(pg_major "$1" 2>/dev/null) == "$major" ]] &&
        [[ -x $("$1" --bindir)/postgres && -e $("$1" --includedir-server)/postgres.h ]]
}

if [[ -n ${!given:-} ]]; then
    usable "${!given}" || die "$given=${!given} is not a PostgreSQL $major with a server and headers"
    echo "${!given}"
    exit
fi

if have micromamba && [[ " ${CONDA_MAJORS[*]} " == *" $major "* ]]; then
    if ! usable "$prefix/bin/pg_config"; then
        say "Installing PostgreSQL $major from conda-forge into $prefix"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "postgresql=$major" >&2
    fi
    echo "$prefix/bin/pg_config"
    exit
fi

for candidate in pg_config {"/usr/lib/postgresql/$major","/usr/pgsql-$major"}/bin/pg_config; do
    if usable "$candidate"; then
        command -v "$candidate"
        exit
    fi
done
die "found no PostgreSQL $major with its headers" \
    "Install it and pass $given=/path/to/pg_config. With micromamba on PATH, ${CONDA_MAJORS[*]} are downloaded."
