#!/usr/bin/env bash
# Usage: installcheck.sh PG_CONFIG
# Runs tests/pg_regress against the distid that is installed in that PostgreSQL. The server is a throwaway
# one: the tests draw under made-up worker IDs, which a real server would record and tell its coordinator.
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
use_postgres "$1"
bin=$("$PG_CONFIG" --bindir)
pg_regress=$(dirname "$("$PG_CONFIG" --pgxs)")/../test/regress/pg_regress
[[ -e $("$PG_CONFIG" --sharedir)/extension/distid--$VERSION.sql ]] ||
    die "distid $VERSION is not installed in the PostgreSQL of $bin" "Run make install with the same PG_CONFIG."
[[ -x $pg_regress ]] || die "$pg_regress is missing" "Install PostgreSQL's development package."

# The caller's PGHOST, PGSERVICE and the like must not lead to another server.
unset "${!PG@}"
export LC_ALL=C
make_scratch
cd "$SCRATCH"
cp -r "$ROOT"/tests/pg_regress/{sql,expected} .
echo 'distid.worker_id = 7' >settings.conf
((EUID != 0)) || chown -R nobody .

mapfile -t scripts < <(basename --suffix=.sql sql/*.sql)
rm -f "$ROOT/regression.diffs"
if ! TMPDIR=$SCRATCH as_server_user "$pg_regress" --bindir="$bin" --temp-instance=server \
    --temp-config=settings.conf --no-locale --encoding=UTF8 --load-extension=distid "${scripts[@]}"; then
    [[ -s regression.diffs ]] || die "the tests did not run: $(tail -n 20 log/*)"
    cp regression.diffs "$ROOT"
    die "the tests failed" "The differences are in $ROOT/regression.diffs."
fi
