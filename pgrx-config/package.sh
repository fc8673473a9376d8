#!/usr/bin/env bash
# Usage: package.sh PG_CONFIG DIR
# Writes the PGXN archive into DIR, and for that PostgreSQL a tarball, an RPM, a .deb and, from 18 on,
# an extension image. Prints their paths.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 PG_CONFIG DIR"
use_postgres "$1"
mkdir -p "$2"
out=$(realpath "$2")
make_scratch

if [[ -e $ROOT/.git ]] && have zip; then
    "$SCRIPTS/dist.sh" "$out"
else
    say "No PGXN archive, since that takes a git checkout and zip"
fi

bundle=distid-$VERSION-pg$PG_MAJOR-linux-$(uname -m)
"$SCRIPTS/build.sh" "$PG_CONFIG" "$SCRATCH/$bundle"
cd "$SCRATCH"
tar_of_root --gzip --file "$out/$bundle.tar.gz" "$bundle"
echo "$out/$bundle.tar.gz"

if ((PG_MAJOR < 18)); then
    say "No extension image, since only PostgreSQL 18 and later can use one"
elif ! have umoci; then
    say "No extension image, since umoci is not installed"
else
    "$SCRIPTS/image.sh" "$bundle" "$out/$bundle.oci.tar"
    echo "$out/$bundle.oci.tar"
fi

summary=$(sed -n 's/^description = "\(.*\)"$/\1/p' "$ROOT/Cargo.toml")
if have rpmbuild; then
    rpmbuild -bb --quiet --define "_topdir $SCRATCH/rpm" --define "_dbpath $SCRATCH/rpm/db" \
        --define "_tmppath $SCRATCH" --define "bundle $SCRATCH/$bundle" --define "pg_major $PG_MAJOR" \
        --define "distid_version $VERSION" --define "distid_summary $summary" "$SCRIPTS/distid.spec" >&2
    rpm=$(echo rpm/RPMS/*/*.rpm)
    cp "$rpm" "$out"
    echo "$out/${rpm##*/}"
else
    say "No RPM, since rpmbuild is not installed"
fi

if ! have dpkg-deb; then
    say "No .deb, since dpkg-deb is not installed"
    exit
fi

name=postgresql-$PG_MAJOR-distid
DESTDIR=tree "$bundle/install.sh" "$PG_CONFIG"
install -D -m 644 "$bundle/LICENSE" "tree/usr/share/doc/$name/copyright"
size=$(du -sk tree | cut -f1)
mkdir tree/DEBIAN

# A PostgreSQL that is not Debian's brings its own libraries, of which dpkg knows nothing.
depends=libc6
if [[ $PG_CONFIG == /usr/lib/postgresql/* ]]; then
    install -D /dev/null debian/control
    libraries=$(dpkg-shlibdeps -O --warnings=0 "tree$("$PG_CONFIG" --pkglibdir)/distid.so")
    # libpq is loaded at run time, which dpkg-shlibdeps cannot see.
    depends="postgresql-$PG_MAJOR, libpq5, ${libraries#shlibs:Depends=}"
fi

cat >tree/DEBIAN/control <<CONTROL
Package: $name
Version: $VERSION
Architecture: $(dpkg --print-architecture)
Maintainer: The distid authors
Section: database
Priority: optional
Installed-Size: $size
Depends: $depends
Description: $summary
 Run CREATE EXTENSION distid, and give the server its distid.worker_id.
 No restart is needed.
CONTROL

deb=$out/${name}_${VERSION}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build tree "$deb" >/dev/null
echo "$deb"
