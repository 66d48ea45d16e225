# Needs only Python 3.11+ and make: each target installs what it uses into .tools/ and .venv/.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test lint setup

demo: setup
	@echo "Simulated data. True effects: new page +3, phone -4, history +0.2."
	$(BIN)/anyreg fit examples/simulated_checkout.csv "spend ~ page + device + history"

# One BLAS thread for each worker, or they fight over the cores.
test: setup
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

setup: $(UV)
	$(UV) sync --locked --inexact --compile-bytecode --quiet

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv>=0.14,<0.15"
