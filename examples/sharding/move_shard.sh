#!/usr/bin/env bash
# Usage: move_shard.sh [--back] SCHEMA SHARD_ID OLD NEW
#
# Moves a logical shard to another database by logical replication, while applications stay connected
# to both. OLD and NEW are a superuser's connection strings; keep passwords in a password file.
# If the new server reaches the old one by another string, put that in OLD_FROM_NEW.
#
#   move_shard.sh shard_101 101 'host=a dbname=shop' 'host=b dbname=shop'
#
# After a run that was cut short, the same command resumes, and --back gives the move up.
# The steps are in move_shard_steps.sql. docs/sharding.md says what applications see.
set -euo pipefail
shopt -s inherit_errexit

going_back=false
if [[ ${1:-} == --back ]]; then
    going_back=true
    shift
fi
if (($# != 4)) || [[ ! $2 =~ ^[0-9]{1,10}$ ]]; then
    echo "usage: $0 [--back] SCHEMA SHARD_ID OLD NEW" >&2
    exit 2
fi
schema=$1 shard=$((10#$2)) old=$3 new=$4 id=''
steps=$(dirname "$0")/move_shard_steps.sql
export PGCLIENTENCODING=UTF8 OLD_FROM_NEW=${OLD_FROM_NEW:-$old}

say() { echo "==> $*" >&2; }

# Runs the SQL on its input in the database $1.
session() {
    psql -XqAt --dbname="$1" -v ON_ERROR_STOP=1 -v SHOW_CONTEXT=never \
        -v schema="$schema" -v shard="$shard" -v id="$id" -f "$steps" -f -
}

# Runs the step $2 in the database $1. The JSON in $3 may hold keys, and no log shows the data of a COPY.
step() {
    printf '%s\n' "COPY given FROM STDIN (FORMAT csv, QUOTE E'\\1', DELIMITER E'\\2');" "${3:-null}" '\.' \
        "SELECT pg_temp.$2 FROM given;" | session "$1"
}

# As step, for one with no result.
run() { step "$@" >/dev/null; }

definitions() {
    pg_dump --dbname="$old" --schema-only --no-publications --strict-names --schema="\"${schema//\"/\"\"}\""
}

# Reads definitions, and prints a sum that leaves out this script's own.
shape() { grep -Ev '^(--|\\|$)|distid_move' | cksum | tr -cd 0-9; }

begin() {
    local offer dump
    run "$old" 'check_old()'
    offer=$(step "$old" 'offer(true)')
    step "$new" 'check_new(value)' "$offer" >&2
    id=$(step "$old" 'publish()')
    run "$old" 'drop_slots()'
    run "$old" 'create_slot()'
    dump=$(definitions)
    session "$new" >/dev/null <<<"BEGIN;
$dump
RESET search_path;
\\getenv source OLD_FROM_NEW
SELECT pg_temp.subscribe(:'source', '$(shape <<<"$dump")');
COMMIT;"
}

catch_up() {
    local is_near=f
    say "Copying the rows"
    run "$new" 'resume()'
    run "$new" 'await_copy()'
    until [[ $is_near == t ]]; do
        run "$new" 'check_subscription()'
        is_near=$(step "$old" "caught_up(pg_current_wal_flush_lsn(), '1 s')")
    done
}

switch() {
    local closed_at now offer leaving
    say "Switching"
    closed_at=$(step "$old" 'close()')
    # Open sessions take up to a second to give the shard ID up. The checks use that time.
    sleep 1 &
    now=$(definitions | shape)
    offer=$(step "$old" 'offer(true)')
    leaving=$(step "$new" "prepare(value, '$now')" "$offer")
    wait $!
    run "$old" "hand_over(value, '$closed_at')" "$leaving"
}

# A failure must not leave the shard closed in both databases, where that can be helped.
give_up() {
    [[ -n $id ]] || return 0
    step "$old" 'reopen()' >&2 || true
    say "The move is not finished. Run the same command again to resume it."
}

if $going_back; then
    run "$old" 'go_back()'
    say "The old database takes the shard's writes"
    run "$old" 'drop_slots()'
    run "$old" 'tidy_old()'
    run "$new" 'drop_copy()'
    exit
fi

there=$(step "$new" 'status()')
here=$(step "$old" 'phase_beside(value)' "$there")
read -r phase id <<<"$here"
trap give_up EXIT
[[ $phase != none ]] || begin
if [[ $phase != handed && $phase != finished ]]; then
    catch_up
    switch
fi
if [[ $phase != finished ]]; then
    offer=$(step "$old" 'last_offer()')
    run "$new" 'open(value)' "$offer"
    say "The new database takes the shard's writes"
    run "$new" 'unsubscribe()'
    # Open sessions take up to a second to get the shard ID. Until then, no lock should add to their pause.
    sleep 1
    run "$new" 'drop_fences()'
fi
run "$old" 'drop_slots()'
run "$old" 'unpublish()'
trap - EXIT
say "Done. Once nothing reads the old schema, drop it."
