#!/usr/bin/env bash
# Usage: lint.sh PG_CONFIG
source "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: $0 PG_CONFIG"
use_postgres "$1"
provide_xlocale
cd "$ROOT"

say "rustfmt"
cargo fmt --all --check

say "Spelling"
"$LINTERS_ROOT/bin/typos" --config "$SCRIPTS/typos.toml"

say "Licences and bans of the dependencies"
"$CARGO_DENY_ROOT/bin/cargo-deny" --locked check --config "$SCRIPTS/deny.toml" licenses bans

say "shellcheck"
find pgrx-config examples tests benches -name '*.sh' \
    -exec shellcheck --external-sources --source-path=SCRIPTDIR .ci/run {} +

if actionlint=$(PATH=$ACTIONLINT_ROOT/bin:$PATH command -v actionlint); then
    say "actionlint"
    "$actionlint" .github/workflows/*.yml
else
    say "The release workflow is not linted, since neither actionlint nor micromamba is on PATH"
fi

say "sqlfluff"
mapfile -t sources < <(find sql -name '*.sql' -not -path 'sql/releases/*')
"$LINTERS_ROOT/bin/sqlfluff" lint --config "$SCRIPTS/sqlfluff.cfg" \
    "${sources[@]}" pgrx-config examples

say "The linters of the client examples"
examples/clients/lint.sh

say "cargo check and clippy, for PostgreSQL $PG_MAJOR"
everything=(--locked --keep-going --workspace --all-targets "${FOR_MAJOR[@]}")
cargo check "${everything[@]}"
cargo clippy "${everything[@]}" -- -D warnings
