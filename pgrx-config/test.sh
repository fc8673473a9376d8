#!/usr/bin/env bash
# Usage: [SUITE='directory...'] [TEST='part_of_a_name...'] [PRELOAD=1] test.sh     (under with-stage.sh)
# Runs the tests with cargo-nextest if it is installed, else with cargo test.
source "$(dirname "$0")/common.sh"

case ${SUITE:-} in
'') selection=(--package distid-logic --package distid-tests --package distid-benches) ;;
logic) selection=(--package distid-logic) ;;
*)
    selection=(--package distid-tests)
    for suite in $SUITE; do
        selection+=(--test "$suite")
    done
    ;;
esac
read -ra names <<<"${TEST:-}"

# The tests mostly wait for their servers, so two fit on a core.
threads=${JOBS:-$((2 * $(nproc)))}

cd "$ROOT"
say "Testing on $("$DISTID_PG_BIN/pg_config" --version)"
if have cargo-nextest; then
    cargo nextest run --locked --no-fail-fast --test-threads "$threads" "${selection[@]}" "${names[@]}"
else
    cargo test --locked --no-fail-fast "${selection[@]}" -- --test-threads "$threads" "${names[@]}"
fi

if [[ -z ${SUITE:-}${TEST:-} ]] && (($(pg_major "$DISTID_PG_BIN/pg_config") >= 19)); then
    SUITE=pg19 "$SCRIPTS/test.sh"
fi
