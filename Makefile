# `make demo` and `make test` do all their own set-up on Debian 12 or later, as root.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTEST := $(BIN)/python -m pytest -q

.PHONY: test bench demo lint unit cluster-tests kind-tests crds lock
.NOTPARALLEL:

test: lint unit cluster-tests kind-tests

demo: $(INSTALLED)
	$(BIN)/sbridge demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: $(INSTALLED)
	$(PYTEST) tests/unit

cluster-tests: $(INSTALLED)
	$(PYTEST) --slurm 26.05 --durations 10 --ignore tests/unit tests
	$(PYTEST) --slurm 24.11 --durations 10 $(wildcard tests/e2e tests/slurm) tests/lab/test_cluster.py

kind-tests: $(INSTALLED)
	$(PYTEST) --durations 5 tests/kind

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

crds: $(INSTALLED)
	$(BIN)/python -m bridge.operator.crds crds
	$(BIN)/python -m bridge.operator.permissions chart/files/rules.yaml
	$(BIN)/python -m tools.reference docs/reference.md

# Keeps the versions already in the lock file. `make lock UPGRADE=--upgrade` moves to the newest.
lock:
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip compile --quiet --system-certs --extra dev --universal --python-version 3.11 \
		--custom-compile-command 'make lock' $(UPGRADE) pyproject.toml --output-file requirements.lock

$(INSTALLED): requirements.lock pyproject.toml
	@echo "Installing Python packages into $(VENV)"
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy python3-venv; } || \
		{ echo "error: install python3-venv, or run this with sudo" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --progress-bar off --use-pep517 --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/pip check
	touch $@
