#!/usr/bin/env bash
# Usage: freeze.sh
# Records this version's generated schema, which later versions are tested against, and writes the
# portable edition that users download.
source "$(dirname "$0")/common.sh"

frozen=sql/releases/distid--$VERSION.sql
[[ ! -e $ROOT/$frozen ]] || die "$VERSION is already frozen" \
    "Raise the version and add an upgrade script. If $VERSION is unreleased, remove $frozen first."

"$SCRIPTS/assemble.sh" extension >"$ROOT/$frozen"
"$SCRIPTS/assemble.sh" portable >"$ROOT/distid-portable.sql"
say "Wrote $frozen and distid-portable.sql"
