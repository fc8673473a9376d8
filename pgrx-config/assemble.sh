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

# Reads SQL, and prints "name(type, type)" for each routine that it makes in the target schema.
routines() {
    sed 's/--.*//' | tr -s '\n ' ' ' |
        grep -oE 'CREATE OR REPLACE (FUNCTION|PROCEDURE) @extschema@\.[a-z0-9_]+ ?\(([^()]|\(\))*\)' |
        sed -E "s/^([A-Z]+ ){4}//; s/ DEFAULT ('[^']*'|\(\)|[^,()'])*//g; s/ ?\( ?/(/; s/ \)/)/" |
        sed -E 's/(, )?OUT [^,)]*//g; s/(\(|, )((IN|INOUT|VARIADIC) )?"?[a-z0-9_]+"? ([a-z"])/\1\4/g'
}

views() { grep -oE 'CREATE OR REPLACE VIEW @extschema@\.[a-z0-9_]+' | cut -d ' ' -f 5; }

# Reads lines, and prints an SQL array of them, as the replacement of a sed command.
as_array() { printf 'ARRAY[%s]' "$(sed "s/.*/\\\\n        '&'/" | paste -sd ,)"; }

case ${1:-} in
extension)
    all_but portable
    ;;
portable)
    schema=${2:-}
    [[ $schema =~ ^([a-z_][a-z0-9_]{0,62})?$ ]] || die "cannot use \"$schema\" as the schema" \
        "Give a name of lower-case letters, digits and underscores."
    body=$(all_but extension)
    sed "/^@script@$/,\$d; s/@version@/$VERSION/; /^    distid_schema /s/''/'$schema'/" editions/load.sql
    printf '%s\n\n' "$(<editions/load_begin.sql)" "$(<editions/locks.sql)" "$(<editions/load_role.sql)" \
        "$(<editions/load_move.sql)" "$(<updates/0.2.0.sql)" "$body" | sed "
        s/@public_routines@/$(routines <<<"$body" | as_array)/
        s/@public_views@/$(views <<<"$body" | as_array)/
        s/@version@/$VERSION/"
    sed '1,/^@script@$/d' editions/load.sql
    ;;
adoption)
    body=$(all_but portable)
    printf '%s\n\n' "$(<editions/adopt_begin.sql)" "$(<editions/locks.sql)" "$(<editions/adopt_aside.sql)" \
        "$body" "$(<editions/adopt_end.sql)" | sed "
        s/@public_views@/$(views <<<"$body" | as_array)/
        s/@public_routines@/$(routines <<<"$body" | as_array)/
        s/@version@/$VERSION/"
    ;;
update)
    body=$(all_but portable)
    printf '%s\n\n' "$(<editions/locks.sql)" "$body" | sed "s/@public_views@/$(views <<<"$body" | as_array)/"
    ;;
*) die "usage: $0 extension | portable [SCHEMA] | adoption | update" ;;
esac
