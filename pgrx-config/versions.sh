# shellcheck shell=bash disable=SC2034
# Pinned tools. cargo-pgrx is not here: it follows the pgrx version in Cargo.toml.

PG_MAJORS=(15 16 17 18)
PYTHON_LINTERS=(sqlfluff==3.4.2)
