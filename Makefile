PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12

# On Linux, plain torch brings several GB of CUDA. The CPU build is looked for first wherever pip already looks.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
CPU_TORCH := $(BIN)/pip install --quiet --no-deps torch==2.13.0+cpu
ifeq ($(shell uname -s),Linux)
INSTALL_TORCH := $(CPU_TORCH) 2>/dev/null || $(CPU_TORCH) --index-url $(TORCH_INDEX)
endif

.PHONY: demo test test-quick firmware-test deploy-test kit-test lint

demo: .venv/installed
	$(BIN)/mibes demo $(ARGS)

# The firmware's tests are among these.
test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Without the tests that start real processes, or wait for a trained model.
test-quick: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

# As root, since it makes network namespaces. These are among `make test` too.
deploy-test: .venv/installed
	$(BIN)/pytest tests/system/test_deployment.py tests/system/test_compose.py $(ARGS)

# As root. It installs the kits on a fresh Debian 12, which debootstrap makes. It is not part of `make test`.
kit-test: .venv/installed
	$(BIN)/pytest tests/kits/fresh_debian.py $(ARGS)

firmware-test:
	$(MAKE) -s -j2 -C esp32 test

# Biome checks the console's scripts and styles, and needs Node.js.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

.venv/installed: pyproject.toml mibes_cli/provisioning/constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL_TORCH)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
