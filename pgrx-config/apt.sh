#!/usr/bin/env bash
# Usage: apt.sh PACKAGE...     (as root)
# Installs packages without creating a PostgreSQL cluster or starting or restarting any service.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

temporary=()
trap 'rm -f "${temporary[@]}"' EXIT

# A file that the administrator already has stays as it is.
while_installing() {
    [[ ! -e $1 ]] || return 0
    temporary+=("$1")
    install -D -m "$2" /dev/stdin "$1"
}

while_installing /usr/sbin/policy-rc.d 755 <<<$'#!/bin/sh\nexit 101'
while_installing /etc/postgresql-common/createcluster.d/distid.conf 644 <<<'create_main_cluster = off'

apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@" >&2

# The tests start their own. These would otherwise start at the next boot.
for package in "$@"; do
    if [[ -d /run/systemd/system && $package =~ ^(redis-server|pgbouncer|prometheus(-postgres-exporter)?)$ ]]; then
        systemctl --quiet disable "$package"
    fi
done
