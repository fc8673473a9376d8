# shellcheck shell=bash disable=SC2034
# Pinned tools.

PG_MAJORS=(15 16 17 18)
PYTHON_LINTERS=(sqlfluff==3.4.2)
