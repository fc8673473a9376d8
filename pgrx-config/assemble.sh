#!/usr/bin/env bash
# Usage: assemble.sh extension | portable [SCHEMA] | adoption | update
# Prints the SQL of one edition, from the folders that sql/order.txt lists; or the update script that
# turns the portable edition into the extension; or what follows the steps of an update of the extension.
source "$(dirname "$0")/common.sh"

export LC_ALL=C
shopt -s nullglob
cd "$ROOT/sql"

# Prints every folder's files, but for those whose names start with $1.
all_but() {
    local folder file
    grep -v '^#' order.txt | while read -r folder; do
        for file in "$folder"/*.sql; do
            [[ ${file##*/} == "$1"* ]] || printf '%s\n\n' "$(<"$file")"
        done
    done
}

# Prints an SQL array of the lines of public.txt that grep selects, as the replacement of a sed command.
public() { printf 'ARRAY[%s]' "$(grep -v '^#' public.txt | grep "$@" | sed "s/.*/\\\\n        '@extschema@.&'/" | paste -sd ,)"; }

# Joins its arguments, and fills in the placeholders.
fill_in() {
    printf '%s\n\n' "$@" | sed "s/@public_routines@/$(public ')$')/; s/@public_views@/$(public -v ')$')/; s/@version@/$VERSION/"
}

case ${1:-} in
extension)
    all_but portable
    ;;
portable)
    schema=${2:-}
    [[ $schema =~ ^([a-z_][a-z0-9_]{0,62})?$ ]] || die "cannot use \"$schema\" as the schema" \
        "Give a name of lower-case letters, digits and underscores."
    sed "/^@script@$/,\$d; s/@version@/$VERSION/; /^    distid_schema /s/''/'$schema'/" editions/load.sql
    fill_in "$(<editions/load_begin.sql)" "$(<editions/locks.sql)" "$(<editions/load_role.sql)" \
        "$(<editions/load_move.sql)" "$(<updates/0.2.0.sql)" "$(all_but extension)"
    sed '1,/^@script@$/d' editions/load.sql
    ;;
adoption)
    fill_in "$(<editions/adopt_begin.sql)" "$(<editions/locks.sql)" "$(<editions/adopt_aside.sql)" \
        "$(all_but portable)" "$(<editions/adopt_end.sql)"
    ;;
update)
    fill_in "$(<editions/locks.sql)" "$(all_but portable)"
    ;;
*) die "usage: $0 extension | portable [SCHEMA] | adoption | update" ;;
esac
