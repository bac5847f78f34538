PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: demo test test-quick firmware-test deploy-test lint

demo: .venv/installed
	$(BIN)/mibes demo $(ARGS)

# The firmware's tests are among these.
test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# Without the tests that start real processes, or wait for a trained model.
test-quick: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

# As root, since it makes network namespaces. These are among `make test` too.
deploy-test: .venv/installed
	$(BIN)/pytest tests/system/test_deployment.py tests/system/test_compose.py $(ARGS)

firmware-test:
	$(MAKE) -s -j2 -C esp32 test

# Biome checks the console's scripts and styles, and needs Node.js.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
