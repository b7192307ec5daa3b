VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
HAS_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run demo test test-quick test-system test-postgres lint bench soak lock

run: .venv/.run
	@$(BIN)/mcpolly serve

demo: .venv/.run
	@$(BIN)/mcpolly demo

test: .venv/.dev
	$(BIN)/pytest -n 2 -m "not system"

test-system: .venv/.dev
	$(BIN)/pytest -n 2 -m system

test-quick: .venv/.dev
	$(BIN)/pytest -n 2 --quick

# The tests that have a database, again with PostgreSQL in place of SQLite.
test-postgres: .venv/.dev
	$(BIN)/pytest -n 2 --postgres

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy deploy/installer
	$(BIN)/lint-imports

bench: .venv/.dev .venv/peers/.installed .venv/phoenix/.installed
	$(BIN)/python -m tests.benchmarks $(ROWS)

soak: .venv/.dev
	$(BIN)/python -m tests.benchmarks.soak $(MINUTES)

# Takes the latest release of each library. Needs uv.
lock: COMPILE := uv pip compile --quiet --universal --upgrade --python-version $(VERSION) --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml --all-extras --group dev -o requirements/dev.lock
	$(COMPILE) pyproject.toml --extra assistant --extra postgres -c requirements/dev.lock -o requirements/run.lock
	$(COMPILE) --group bench -c requirements/dev.lock -o requirements/peers.lock
	$(COMPILE) --group phoenix -o requirements/phoenix.lock

.venv/.run: requirements/run.lock pyproject.toml
	@$(PYTHON) $(HAS_VERSION) || { echo "MCPolly needs Python $(VERSION). Set PYTHON to one." >&2; exit 1; }
	@echo "Installing MCPolly into .venv"
	@$(BIN)/python $(HAS_VERSION) && test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
	@$(PIP) -r requirements/run.lock
	@$(PIP) --no-deps --editable .
	@touch $@

.venv/.dev: requirements/dev.lock .venv/.run
	$(PIP) -r requirements/dev.lock
	@touch $@

# Each peer has an environment of its own.
.venv/%/.installed: requirements/%.lock | .venv/.run
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
