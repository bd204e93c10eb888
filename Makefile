PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test boundscheck lint docs examples wheel bench pretrained

demo: .venv/.base
	$(BIN)/apple demo

test: .venv/.test .venv/python38/.ready
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

boundscheck: .venv/.test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest tests/sim tests/planners/test_batch_controller.py tests/test_golden.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build

examples: .venv/.test
	$(BIN)/python -m pytest -m examples --numprocesses 2 tests/test_docs.py

wheel:
	PYTHON=$(PYTHON) .ci/wheel

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(if $(WORLDS),--worlds "$(WORLDS)")

# The policy that ships in the package.
pretrained: .venv/.base
	$(BIN)/apple train recommended --seed 0 --out runs/pretrained
	cp $(addprefix runs/pretrained/,config.gin policy.json policy.safetensors run.json) apple/policies/pretrained

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

# Without a Python 3.8, the tests of exports skip.
.venv/python38/.ready: .ci/python38 | $(BIN)/python
	-.ci/python38

# One marker for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
