PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TRITON_VENV ?= build/triton-venv
# One more than the cores, as many tests wait for a timeout or a child.
WORKERS ?= $(shell expr $$(nproc) + 1)

# Without cached bytecode, each of the tests' many processes would compile regress again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-triton lint compilers browser

demo: $(VENV)/.product
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

test: $(VENV)/.tests
	$(MAKE) --jobs=2 --output-sync --no-print-directory lint compilers browser
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n $(WORKERS) --maxprocesses 8 --dist worksteal $(PYTEST_FLAGS)

# These tests use PyTorch and Triton from an environment that has no regress, as a user's may have none.
test-triton: $(VENV)/.tests $(TRITON_VENV)/.installed
	TRITON_PYTHON="$(abspath $(TRITON_VENV))/bin/python" $(BIN)/pytest tests/triton -n auto --maxprocesses 4 $(PYTEST_FLAGS)

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

compilers: $(VENV)/.product
	$(BIN)/regress toolchain add llvm@20 llvm@21 llvm@22 llvm@23

# Without a browser the dashboard's tests skip, or fail where CI is set.
browser: $(VENV)/.tests
	-command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@ $(VENV)/.product

# PyTorch's CPU build is enough, where pip is set up to find it. Its GPU builds bring an older Triton, so Triton comes last.
$(TRITON_VENV)/.installed: | $(BIN)/pip
	$(BIN)/python -m venv $(TRITON_VENV)
	$(TRITON_VENV)/bin/pip install --quiet torch==2.13.0 numpy pytest
	$(TRITON_VENV)/bin/pip install --quiet triton==3.9.0
	touch $@
