#!/usr/bin/env bash
# Lints and type-checks the Python, Java, JavaScript, TypeScript and Ruby examples.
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

cd "$here/jdbc"
javac -Xlint:all -Werror -d "$cache/jdbc" ./*.java
# Google's rules are warnings, and leave the exit status at 0.
style=$(checkstyle -c /google_checks.xml .)
if grep -F '[WARN]' <<<"$style"; then exit 1; fi

cd "$here/rails_app"
rubocop --cache false --format quiet
# TypeProf comes with Ruby, and exits with 0 whatever it finds.
types=$(ruby -e 'load Gem.bin_path("typeprof", "typeprof")' -- --show-errors \
    sig/*.rbs app/models/*.rb db/migrate/*.rb db/seeds.rb script/*.rb)
if grep -E '\[(error|warning)\]' <<<"$types"; then exit 1; fi

# Both tools look for node_modules above the file.
rm -rf "$node/examples"
mkdir "$node/examples"
tar --create --exclude=node_modules -C "$here/node" . | tar --extract -C "$node/examples"
cd "$node/examples"
../node_modules/.bin/oxlint --deny-warnings --no-ignore
../node_modules/.bin/tsc
