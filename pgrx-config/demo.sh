#!/usr/bin/env bash
# Usage: demo.sh     (under with-stage.sh)
# Runs demo.sql on a throwaway server, then opens psql on it if there is a terminal.
source "$(dirname "$0")/common.sh"

# The caller's PGHOST, PGSERVICE and the like must not lead to another server.
unset "${!PG@}"
bin=$DISTID_PG_BIN
home=$(mktemp -d -t distid-demo.XXXXXX)
((EUID != 0)) || chown nobody "$home"
cd "$home"

clean_up() {
    [[ ! -e data/postmaster.pid ]] || as_server_user "$bin/pg_ctl" stop -s -D data -m immediate
    rm -rf "$home"
}
trap clean_up EXIT

say "Starting a throwaway $("$bin/pg_config" --version) in $home"
LC_ALL=C as_server_user "$bin/initdb" -D data -U postgres -A trust -E UTF8 --no-sync >/dev/null
cat >>data/postgresql.conf <<CONF
listen_addresses = ''
unix_socket_directories = '$home'
CONF
LC_ALL=C as_server_user "$bin/pg_ctl" start -s -D data -l log || die "the server did not start: $(<log)"

psql=("$bin/psql" --no-psqlrc --host "$home" --username postgres)
"${psql[@]}" --echo-queries --set ON_ERROR_STOP=1 --pset pager=off --file "$SCRIPTS/demo.sql"

if [[ -t 0 && -t 1 ]]; then
    say 'Your turn: try SELECT snowflake_next(); or \dx+ distid. \q removes the server.'
    "${psql[@]}"
fi
