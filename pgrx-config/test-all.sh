#!/usr/bin/env bash
# Usage: test-all.sh [MAJOR...]
# Runs make test on each major version (by default those that conda-forge has), with pg_upgrade from the first.
source "$(dirname "$0")/common.sh"

(($# > 0)) || set -- "${CONDA_MAJORS[@]}"
configs=()
for major in "$@"; do
    configs+=("$("$SCRIPTS/find-postgres.sh" "$major")")
done

failed=()
for config in "${configs[@]}"; do
    old=${configs[0]}
    [[ $config != "$old" ]] || old=
    make -C "$ROOT" --no-print-directory test PG_CONFIG="$config" OLD_PG_CONFIG="$old" ||
        failed+=("$(pg_major "$config")")
done
((${#failed[@]} == 0)) || die "the tests failed on PostgreSQL ${failed[*]}"
say "The tests passed on PostgreSQL $*"
