#!/usr/bin/env bash
# Usage: [PG_CONFIG=...] [OLD_PG_CONFIG=...] with-stage.sh COMMAND...
# Runs COMMAND with staged installations that last as long as it does:
# DISTID_PG_BIN is the one under test, DISTID_OLD_PG_BIN the one that pg_upgrade starts from.
source "$(dirname "$0")/common.sh"

make_scratch
# The old one first, so that the build cache is left holding the one under test.
if [[ -n ${OLD_PG_CONFIG:-} ]]; then
    old_bin=$("$SCRIPTS/stage.sh" "$OLD_PG_CONFIG" "$SCRATCH/old")
fi
bin=$("$SCRIPTS/stage.sh" "${PG_CONFIG:-pg_config}" "$SCRATCH/new")

DISTID_PG_BIN=$bin DISTID_OLD_PG_BIN=${old_bin:-$bin} "$@"
