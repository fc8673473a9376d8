# shellcheck shell=bash disable=SC2034
# Pinned tools.

PG_MAJORS=(15 16 17 18)
PYTHON_LINTERS=(sqlfluff==3.4.2 typos==1.52.0)
ACTIONLINT_VERSION=1.7.12
CARGO_DENY_VERSION=0.19.0
