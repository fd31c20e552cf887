PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TRITON_VENV ?= build/triton-venv
# One more than the cores, as many tests wait for a timeout or a child.
WORKERS ?= $(shell expr $$(nproc) + 1)

# Without cached bytecode, each of the tests' many processes would compile regress again.
unexport PYTHONDONTWRITEBYTECODE

NATIVE := CMakeLists.txt $(shell find native -type f)
CHECKED := build/checked
CLANG_FORMAT ?= clang-format-22
RUN_CLANG_TIDY ?= run-clang-tidy-22

.PHONY: demo test test-triton lint check-native compilers browser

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

# Too slow for `make test`. Python is not built with ASan, so its runtime has to be loaded first.
check-native: $(VENV)/.tests compilers
	$(CLANG_FORMAT) --dry-run --Werror $(filter %.h %.cpp,$(NATIVE))
	$(BIN)/cmake -S . -B $(CHECKED) -DREGRESS_CHECKED=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	$(BIN)/cmake --build $(CHECKED) --parallel $(WORKERS)
	$(BIN)/cmake --install $(CHECKED) --prefix $(CHECKED)/installed
	mkdir -p $(CHECKED)/site && ln -sfn ../installed/regress_native $(CHECKED)/site/
	PYTHONPATH=$(abspath $(CHECKED))/site ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/pytest -n $(WORKERS) --maxprocesses 8 --capture sys tests/sim tests/matrix
	$(RUN_CLANG_TIDY) -quiet -p $(CHECKED) -extra-arg=-Wno-everything

compilers: $(VENV)/.product
	$(BIN)/regress toolchain add llvm@20 llvm@21 llvm@22 llvm@23

# Without a browser the dashboard's tests skip, or fail where CI is set.
browser: $(VENV)/.tests
	-command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.tests: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@ $(VENV)/.product

# PyTorch's CPU build is enough, where pip is set up to find it. Its GPU builds bring an older Triton, so Triton comes last.
$(TRITON_VENV)/.installed: | $(BIN)/pip
	$(BIN)/python -m venv $(TRITON_VENV)
	$(TRITON_VENV)/bin/pip install --quiet --no-compile torch==2.13.0 numpy pytest
	$(TRITON_VENV)/bin/pip install --quiet --no-compile triton==3.9.0
	touch $@
