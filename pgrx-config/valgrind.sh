#!/usr/bin/env bash
# Usage: PG_CONFIG=... [TEST='part_of_a_name...'] valgrind.sh     (under with-stage.sh)
# Runs the tests of the main paths with their servers under valgrind. A report fails its test.
# PG_CONFIG is that of checked-postgres.sh.
source "$(dirname "$0")/common.sh"

# A server runs many times slower here, so these draw few IDs and expect nothing to be quick.
main_paths=(
    # Snowflakes: reservations, the mark file, settings, readers, waits and errors
    advance_takes_effect_in_every_session_and_outlives_rollback_and_a_crash
    readers_use_the_stored_layout_whatever_the_servers
    places_rank_as_they_do_for_a_new_session
    backends_join_pg_stat_activity_and_totals_outlive_them
    cancel_ends_a_wait_and_harms_no_later_call
    timeout_in_the_lookup_of_a_tag_leaves_nothing_open_past_its_savepoint
    # Tags: refills, DDL, eviction and encodings
    next_range_is_reserved_once_a_tenth_is_used
    long_transaction_draws_on_beside_an_open_alter_and_sees_how_it_ends
    evicted_range_is_never_drawn_from_again
    latin1_tags_work_and_read_right_in_errors
    # UUIDs, public IDs and counters
    standby_and_read_only_transaction_make_uuids_with_no_worker_id
    v3_and_v5_equal_uuid_ossp_in_utf8_and_are_the_same_in_other_encodings
    an_open_session_sees_a_prefix_as_its_snapshot_does::extension
    triggers_may_draw_run_ddl_fail_or_skip_the_row::extension
    # The planner hook
    a_cached_plan_follows_the_ranges_and_the_time_zone
    partitions_are_pruned_when_planning_and_when_running
)
# The coordinator's worker: leases, its reading of pg_db_role_setting, and global tags
worker_paths=(
    worker_id_stays_when_the_pool_comes_to_include_an_earlier_one
    id_of_a_role_is_announced_until_the_role_gives_it_up
    missing_key_is_never_zero_and_segment_advance_creates_it
)
for name in "${main_paths[@]}" "${worker_paths[@]}"; do
    grep -rqw "fn ${name%::*}" "$ROOT/tests" || die "there is no test $name" "Correct the list in $0."
done

# A copy, since the servers' user may be unable to read the checkout.
make_scratch
cat "$(dirname "$("$PG_CONFIG" --bindir)")/valgrind.supp" "$SCRIPTS/valgrind.supp" >"$SCRATCH/suppressions"
export VALGRIND_OPTS="--quiet --leak-check=no --vgdb=no --error-markers=VALGRIND-REPORT,END --suppressions=$SCRATCH/suppressions"
export DISTID_WRAPPER=valgrind
JOBS=${JOBS:-$(nproc)} TEST=${TEST:-${main_paths[*]}} "$SCRIPTS/test.sh"

# valgrind does not see the worker write its answers into shared memory, and so takes them for
# uninitialised. One test at a time, since a call to the coordinator must end within seconds.
[[ -n ${TEST:-} ]] ||
    VALGRIND_OPTS="$VALGRIND_OPTS --undef-value-errors=no" JOBS=1 TEST=${worker_paths[*]} "$SCRIPTS/test.sh"
