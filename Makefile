PYTHON ?= python3
OTHER_PYTHON ?= python3.13
SIZE ?= quick
BIN := .venv/bin
LINKS := cepsim/engines cepsim/properties cepsim/reference
EXAMPLES := cepsim/examples
SETUP := .venv/installed $(LINKS)

.PHONY: setup demo test lint wheel installs fuzz bench papers campaign gpu lock

setup: $(SETUP)

demo: $(SETUP)
	$(BIN)/cepsim compare $(EXAMPLES)/spreading-delay.cep $(EXAMPLES)/flights-2013-07.parquet --engine round-robin
	$(BIN)/cepsim sweep $(EXAMPLES)/flights.toml -o build/demo

test: $(SETUP) .venv/installed-cuda
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: $(SETUP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(SETUP)
	$(BIN)/python -m tests.installs

installs: $(SETUP)
	$(BIN)/python -m tests.installs --clean --git-python $(OTHER_PYTHON)

fuzz: $(SETUP)
	FUZZ_EXAMPLES=20000 $(BIN)/pytest -q -s tests/test_fuzz.py

bench: $(SETUP)
	$(BIN)/python -m experiments.speed --flink
	$(BIN)/python -m experiments.simulating
	$(BIN)/python -m experiments.scale
	$(BIN)/python -m experiments.features
	$(BIN)/python -m experiments.reading
	$(BIN)/python -m experiments.fidelity
	$(BIN)/python -m experiments.prediction
	$(BIN)/python -m experiments.pipeline speed
	$(BIN)/python -m experiments.sweep_overhead
	$(BIN)/python -m experiments.limits
	$(BIN)/python -m experiments.batch_scheduling
	$(BIN)/python -m experiments.hypersonic
	$(BIN)/python -m experiments.cdp
	$(BIN)/python -m experiments.disorder
	$(BIN)/python -m experiments.spectre

papers: $(SETUP)
	$(BIN)/python -m experiments.papers --size $(SIZE)

campaign: $(SETUP)
	$(BIN)/python -m experiments.verifier
	$(BIN)/python -m experiments.pipeline conformance flights

# On a machine with a GPU, with the packages that $(PYTHON) already has. It installs nothing.
gpu: $(LINKS)
	$(PYTHON) -m tests.cuda_checks conformance
	$(PYTHON) -m tests.cuda_checks campaign 2000
	$(PYTHON) -m experiments.gpu

# Pin the newest versions that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install -q -e '.[dev]'
	build/lock/bin/pip freeze --exclude-editable > requirements.txt
	build/lock/bin/pip install -q 'numba-cuda[cu13]'
	build/lock/bin/pip freeze --exclude-editable | grep -vxFf requirements.txt \
		| sed 's/$$/; sys_platform == "linux"/' > requirements-cuda.txt

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cepsim needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

# The CUDA compiler is large, and only the tests need it.
.venv/installed-cuda: requirements-cuda.txt .venv/installed
	$(BIN)/pip install -q -r requirements-cuda.txt
	touch $@

# These make the checkout one package for mypy, import-linter and editors.
$(LINKS):
	ln -s ../$(notdir $@) $@
