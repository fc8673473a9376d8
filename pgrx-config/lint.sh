#!/usr/bin/env bash
# Usage: lint.sh PG_CONFIG
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
use_postgres "$1"
provide_xlocale
cd "$ROOT"

say "rustfmt"
cargo fmt --all --check

say "shellcheck"
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run pgrx-config/*.sh

say "clippy, for PostgreSQL $PG_MAJOR"
cargo clippy --locked --workspace --all-targets --no-default-features --features "pg$PG_MAJOR" \
    -- -D warnings
