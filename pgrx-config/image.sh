#!/usr/bin/env bash
# Usage: image.sh BUNDLE FILE
# Writes what build.sh laid out in BUNDLE as an OCI archive, in the layout that CloudNativePG mounts.
source "$(dirname "$0")/common.sh"

(($# == 2)) || die "usage: $0 BUNDLE FILE"
bundle=$(realpath "$1")
archive=$(realpath -m "$2")
make_scratch
cd "$SCRATCH"

install -D -m 755 -t root/lib "$bundle"/lib/*
install -D -m 644 -t root/share/extension "$bundle"/extension/*
install -D -m 644 -t root/licenses/distid "$bundle/LICENSE"
# With a layer that tar has made, umoci needs no rights to give the files to root.
tar_of_root --file layer.tar --directory root lib licenses share

image=layout:$VERSION
umoci init --layout layout
umoci new --image "$image"
umoci raw add-layer --image "$image" layer.tar
umoci config --image "$image" --no-history \
    --config.label org.opencontainers.image.title=distid \
    --config.label "org.opencontainers.image.version=$VERSION" \
    --config.label org.opencontainers.image.licenses=MIT
umoci gc --layout layout
tar_of_root --file "$archive" --mode=a+rX --directory layout oci-layout index.json blobs
