# Needs only Python 3.11+ and make: each target installs what it uses into .tools/ and .venv/.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --locked --inexact --compile-bytecode --quiet
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
ENGINES ?= sqlite postgres spark
APT := $(if $(filter 0,$(shell id -u)),,sudo) sh -c 'apt-get update && apt-get install -y "$$0"'
BENCHMARKS := linear_speed streaming_speed glm_speed absorbed_speed experiment_peers bandit_peers command_speed \
	unit_speed segment_speed kernel_bandit kernel_bands

.PHONY: demo test test-lowest test-engines simulations validate lint docs bench setup

demo: setup
	@echo "Simulated data. True effects: new page +3, phone -4, history +0.2."
	$(BIN)/anyreg fit examples/simulated_checkout.csv "spend ~ page + device + history"

# One BLAS thread for each worker, or they fight over the cores.
test: setup
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 -m "not simulation"

# The tests on the lowest versions that pyproject.toml allows. Tools for testing are the latest that fit.
test-lowest: $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --no-deps --resolution lowest-direct \
		--python $(PYTHON) --output-file .tools/lowest.txt --upgrade
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/lowest
	$(UV) pip install --quiet --python .tools/lowest --constraint .tools/lowest.txt --group dev --editable .
	$(ONE_THREAD) .tools/lowest/bin/pytest -q -n auto --maxprocesses 4 -m "not simulation" $(ARGS)

# The SQL tests on PostgreSQL and on Spark's local cluster, which they start and stop themselves.
# For a part of it: make test-engines ENGINES=spark ARGS="-k pandas"
test-engines: $(UV)
	@command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || $(APT) postgresql
	@command -v java || $(APT) default-jre-headless
	$(SYNC) --group engines
	ANYREG_TEST_ENGINES="$(ENGINES)" $(ONE_THREAD) $(BIN)/pytest -q \
		tests/experiment/test_query*.py $(ARGS)

# The tests that simulate joint tests, bands, plans and stopping rules, among others.
simulations: setup
	$(ONE_THREAD) $(BIN)/pytest -q -n auto -m simulation

# For a part of it: make validate ARGS="linear glm-exact --runs 200 --seed 1"
validate: setup
	$(ONE_THREAD) $(BIN)/python -m validation $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(UV)
	$(SYNC) --group docs
	$(BIN)/mkdocs build --strict

# One after another, so that none is timed while another runs.
bench: $(UV)
	$(SYNC) --group bench
	@set -e; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(ONE_THREAD) $(BIN)/python benchmarks/$$name.py; \
	done
	$(ONE_THREAD) $(UV) run --locked --isolated --python ">=3.12" --group bench benchmarks/database_speed.py

setup: $(UV)
	$(SYNC)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv>=0.14,<0.15"
