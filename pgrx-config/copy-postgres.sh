#!/usr/bin/env bash
# Usage: copy-postgres.sh PG_CONFIG DIR
# Makes a private copy of a PostgreSQL installation, without distid, and prints its bin directory.
#
# PostgreSQL finds its libraries and extensions relative to the real path of its programs. So the
# programs are copied, and the rest is linked, each at its original path under DIR. That makes DIR
# a DESTDIR: the two directories that an extension is installed into are real ones.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG DIR"
use_postgres "$1"
copy=$(realpath -m "$2")

mkdir -p "$copy"
[[ -O $copy && ! -L $2 ]] ||
    die "$2 is a link or belongs to another user" "Name a directory of your own."
[[ -z $(ls -A "$copy") ]] || die "$2 is not empty" "Name a new or empty directory."
chmod 755 "$copy"

bindir=$("$PG_CONFIG" --bindir)
sharedir=$("$PG_CONFIG" --sharedir)
pkglibdir=$("$PG_CONFIG" --pkglibdir)
mirrored=("$bindir" "$sharedir" "$sharedir/extension" "$pkglibdir" "$("$PG_CONFIG" --libdir)")

mkdir -p "${mirrored[@]/#/$copy}"
cp -L "$bindir"/{initdb,psql,post*,pg*} "$copy$bindir"
for directory in "${mirrored[@]}"; do
    entries=()
    for entry in "$directory"/*; do
        [[ ${entry##*/} == distid[.-]* || -e $copy$entry || -L $copy$entry ]] || entries+=("$entry")
    done
    ((${#entries[@]} == 0)) || ln -s -t "$copy$directory" "${entries[@]}"
done

relocated() { [[ $("$copy$bindir/pg_config" --pkglibdir) == "$copy$pkglibdir" ]]; }

# conda's programs cannot find their way: conda writes the prefix into them when it installs them,
# and pads each path with NULs. Move the two paths the same way, into that padding.
if ! relocated; then
    COPY=$copy SHARE=$sharedir LIB=$pkglibdir find "$copy$bindir" -type f -exec perl -0777 -pi -e '
        $room = length $ENV{COPY};
        s{(\Q$ENV{SHARE}\E|\Q$ENV{LIB}\E)\0{$room}(?=\0)}{$ENV{COPY}$1}g' {} +
    relocated || die "the copy of $bindir still uses the original's files" "Try a shorter TMPDIR."
fi

as_server_user test -r "$copy$sharedir/postgres.bki" ||
    die "the user that runs the servers cannot read $copy or $sharedir" \
        "As root, keep PostgreSQL and TMPDIR outside /root, where the user nobody can read them."
echo "$copy$bindir"
