# Each target makes its own virtual environment on first use. Needs Python 3.11 or later and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile
BUILD_INPUTS := pyproject.toml setup.py $(wildcard csrc/core/* csrc/python/*)

.PHONY: demo quick test lint benchmark

demo: .venv/.plain
	$(BIN)/stapes demo

quick: .venv/.test
	$(PYTEST) -m 'not (torch or system or slow)'

test: .venv/.dev
	$(PYTEST) $(if $(ONLY),-m '$(ONLY)')

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.plain
	$(BIN)/python benchmarks/encode_speed.py
	$(BIN)/python benchmarks/long_recording.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.plain: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@ .venv/.plain

.venv/.dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.plain .venv/.test
