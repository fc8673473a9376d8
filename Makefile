# The work is done by the scripts in pgrx-config. `make help` lists the targets.

PG_CONFIG ?= pg_config
DIST ?= target/dist
export PG_CONFIG

scripts := pgrx-config
staged := $(scripts)/with-stage.sh

.PHONY: all help setup demo install installcheck uninstall portable dist package stage freeze test test-all test-asserts test-valgrind fuzz lint bench soak clean

all: setup ## Build for the PostgreSQL of PG_CONFIG
	@$(scripts)/all.sh "$(PG_CONFIG)"

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

setup: ## Install what the build needs and is missing
	@$(scripts)/setup.sh

demo: setup ## Try distid on a throwaway server
	@$(staged) $(scripts)/demo.sh

install: ## Build unless that is done, and install into the PostgreSQL of PG_CONFIG
	@$(scripts)/install.sh "$(PG_CONFIG)"
	@echo "==> Installed. Next, run CREATE EXTENSION distid and set distid.worker_id: see docs/install.md."

installcheck: ## Run the SQL tests against the installed files, on a throwaway server
	@$(scripts)/installcheck.sh "$(PG_CONFIG)"

uninstall: ## Remove the files that make install writes
	@$(scripts)/uninstall.sh "$(PG_CONFIG)"

portable: ## Write the plain SQL edition, for SCHEMA, into DIST; needs no Rust and no PostgreSQL
	@mkdir -p "$(DIST)"
	@sql=$$($(scripts)/assemble.sh portable "$(SCHEMA)") && printf '%s\n' "$$sql" >"$(DIST)/distid-portable.sql"
	@echo "$(DIST)/distid-portable.sql"

dist: ## Write the source archive for PGXN into DIST
	@$(scripts)/dist.sh "$(DIST)"

package: portable ## Write those two, a tarball, a .deb, an RPM and, from 18 on, an OCI image into DIST
	@$(scripts)/setup.sh package
	@$(scripts)/package.sh "$(PG_CONFIG)" "$(DIST)"

stage: setup ## Build into a private copy of PostgreSQL, and print its bin directory
	@$(scripts)/stage.sh "$(PG_CONFIG)"

freeze: ## Write this version's schema to sql/releases
	@$(scripts)/freeze.sh

test: ## Run every test, or those of SUITE='directory...' and TEST=name; PRELOAD=1 preloads distid
	@$(scripts)/setup.sh test
	@$(staged) $(scripts)/test.sh

test-all: ## Run the tests on PostgreSQL 15 to 18, or on MAJORS
	@$(scripts)/test-all.sh $(MAJORS)

test-asserts: ## Run the tests on a PostgreSQL that is built with assertions
	@$(scripts)/setup.sh checked
	@config=$$($(scripts)/checked-postgres.sh "$(PG_CONFIG)") && $(MAKE) --no-print-directory test PG_CONFIG="$$config"

test-valgrind: ## Run the tests of the main paths, or those of TEST, under valgrind
	@$(scripts)/setup.sh test checked
	@config=$$($(scripts)/checked-postgres.sh "$(PG_CONFIG)") && PG_CONFIG="$$config" $(staged) $(scripts)/valgrind.sh

fuzz: setup ## Fuzz the parsers for DURATION seconds, and compare the editions on what that finds
	@$(staged) $(scripts)/fuzz.sh

lint: ## Run the formatters' checks and the linters
	@$(scripts)/setup.sh lint
	@$(scripts)/lint.sh "$(PG_CONFIG)"

bench: setup ## Measure speed: all sections or BENCH=calls; RECORD=1 rewrites benches/README.md
	@$(staged) cargo run --release --package distid-benches -- \
		$(if $(filter-out 0,$(RECORD)),--record) $(if $(SCALE),--scale $(SCALE)) \
		$(if $(filter-out 0,$(SLOW_DISK)),--slow-disk) $(BENCH)

soak: ## Draw IDs under random faults, and count repeats; PRELOAD=1 preloads distid
	@$(scripts)/setup.sh test
	@$(staged) cargo run --release --package distid-tests --bin soak -- $(ARGS)

clean: ## Remove the build cache
	cargo clean
