#!/usr/bin/env bash
# Usage: assemble.sh extension|portable
# Prints the SQL of one edition, from the folders that sql/order.txt lists.
source "$(dirname "$0")/common.sh"

case ${1:-} in
extension) other=portable ;;
portable) other=extension ;;
*) die "usage: $0 extension|portable" ;;
esac

export LC_ALL=C
shopt -s nullglob
grep -v '^#' "$ROOT/sql/order.txt" | while read -r folder; do
    for file in "$ROOT/sql/$folder"/*.sql; do
        [[ ${file##*/} == "$other"* ]] || printf '%s\n\n' "$(<"$file")"
    done
done
