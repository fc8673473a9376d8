#!/usr/bin/env bash
# Lints and type-checks the Python and JavaScript examples.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${CARGO_TARGET_DIR:-$here/../../target}/tmp
python=$("$here/packages.sh" "$cache" python-lint)
node=$("$here/packages.sh" "$cache" node-lint)

for app in django_app public_ids sqlalchemy_app; do
    cd "$here/$app"
    "$python/bin/ruff" format --no-cache --check .
    "$python/bin/ruff" check --no-cache .
    "$python/bin/mypy" --strict --cache-dir "$python/mypy-$app" .
done

# Both tools look for node_modules beside the file.
cp "$here"/node/*.js "$node"
cd "$node"
node_modules/.bin/oxlint --deny-warnings --no-ignore ./*.js
node_modules/.bin/tsc --noEmit --strict --allowJs --checkJs --skipLibCheck --module nodenext \
    --target es2022 --types node ./*.js
