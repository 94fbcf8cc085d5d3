PYTHON ?= python3
BIN := .venv/bin
LINKS := cepsim/engines cepsim/properties cepsim/reference
EXAMPLES := cepsim/examples
SETUP := .venv/installed $(LINKS)

.PHONY: setup demo test lint bench campaign lock

setup: $(SETUP)

demo: $(SETUP)
	$(BIN)/cepsim compare $(EXAMPLES)/spreading-delay.cep $(EXAMPLES)/flights-2013-07.parquet

test: $(SETUP)
	$(BIN)/pytest -q

lint: $(SETUP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(SETUP)
	$(BIN)/python -m experiments.speed --flink
	$(BIN)/python -m experiments.scale
	$(BIN)/python -m experiments.fidelity

campaign: $(SETUP)
	$(BIN)/python -m experiments.verifier

# Pin the newest versions that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install -q -e '.[dev]'
	build/lock/bin/pip freeze --exclude-editable > requirements.txt

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cepsim needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

# These make the checkout one package for mypy, import-linter and editors.
$(LINKS):
	ln -s ../$(notdir $@) $@
