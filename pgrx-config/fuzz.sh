#!/usr/bin/env bash
# Usage: [DURATION=seconds] fuzz.sh     (under with-stage.sh)
# Fuzzes the parsers with libFuzzer, then gives the inputs that it kept to both editions.
source "$(dirname "$0")/common.sh"

work=$TARGET_DIR/fuzz
host=$(rustc --print host-tuple)
mkdir -p "$work/corpus"
cd "$ROOT"

# The flags that cargo-fuzz would pass. Naming the target keeps them away from build scripts.
flags=(-Cpasses=sancov-module -Cdebug-assertions -Copt-level=2)
flags+=(-Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
RUSTFLAGS=${flags[*]} cargo build --locked --package distid-fuzz --target "$host" --target-dir "$work"

# It starts from the strings that the tests give to the parsers.
count=0
while IFS= read -r text; do
    printf '%s' "${text:1:-1}" >"$work/corpus/seed-$count"
    ((count += 1))
done < <(grep -ohE "'[^']*'|\"[^\"]*\"" tests/pg_regress/sql/* tests/snowflake/{epochs,workers}.rs \
    tests/public_id/conversions.rs src/logic/snowflake/file.rs | sort -u)

"$work/$host/debug/distid-fuzz" -max_total_time="${DURATION:-240}" -max_len=300 -timeout=10 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$work/" "$work/corpus"

DISTID_CORPUS=$work/corpus cargo test --locked --package distid-tests --test portable -- --ignored fuzzers_corpus
