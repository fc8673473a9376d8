#!/usr/bin/env bash
# Installs the examples' pinned packages outside the source tree, once, and prints where.
# Usage: packages.sh CACHE_DIR python|python-lint|node|node-lint
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cache=$(cd "$1" && pwd)
kind=$2
node_linters=(@types/node@20.19.43 @types/pg@8.23.1 oxlint@1.99.0 typescript@7.1.2)

need() {
    command -v "$1" >/dev/null || { echo "$1 is missing: install $2" >&2; exit 1; }
}

case $kind in
python | python-lint)
    need python3 "python3 and python3-venv"
    pins=$(python3 -VV && cat "$here"/requirements*.txt)
    ;;
node | node-lint)
    need npm "nodejs and npm"
    pins="${node_linters[*]} $(cat "$here/node/package-lock.json")"
    ;;
*)
    echo "unknown set of packages: $kind" >&2
    exit 2
    ;;
esac

dir=$cache/$kind-$(cksum <<<"$pins" | cut -d' ' -f1)
exec 9>"$dir.lock"
flock 9

if [[ ! -e $dir/installed ]]; then
    echo "Installing the examples' packages into $dir" >&2
    rm -rf "$dir"
    if [[ $kind == python* ]]; then
        python3 -m venv "$dir"
        "$dir/bin/pip" install --quiet --disable-pip-version-check \
            --requirement "$here/requirements${kind#python}.txt"
    else
        quietly=(--ignore-scripts --no-audit --no-fund --loglevel=error)
        mkdir "$dir"
        if [[ $kind == node ]]; then
            cp "$here"/node/package*.json "$dir"
            npm ci --prefix "$dir" "${quietly[@]}"
        else
            tested=$("$0" "$cache" node)
            cp -a "$tested"/{node_modules,package*.json} "$dir"
            npm install --prefix "$dir" "${quietly[@]}" "${node_linters[@]}"
        fi
    fi >&2
    touch "$dir/installed"
fi
echo "$dir"
