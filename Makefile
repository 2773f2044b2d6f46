PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint reproduce bench gpu-check

install: $(INSTALLED)

# A virtual environment of another Python version is replaced.
$(INSTALLED): setup.cfg .python-version
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) not found: run 'uv python install $(PYTHON_VERSION)' or see python.org/downloads, or set PYTHON=PATH" >&2; exit 1; }
	grep -qs '^version = $(PYTHON_VERSION)\.' .venv/pyvenv.cfg || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# DATA=DIR compares on the official SHAPES files, in place of generated ones.
demo: $(INSTALLED)
	$(BIN)/nmn compare shapes $(if $(DATA),--data '$(DATA)' --out runs/demo-official,--out runs/demo)

# Tests on real data run where NMN_TEST_DATA names its folder.
test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

# Trains for hours. DATA=DIR holds the real datasets, and ONLY="scan olympics" picks recipes.
reproduce: $(INSTALLED)
	$(if $(ONLY),,$(if $(DATA),NMN_TEST_DATA='$(DATA)') $(BIN)/pytest --quiet -m learning)
	$(BIN)/python -m nmn.experiments.reproduce $(ONLY) $(if $(DATA),--data '$(DATA)')

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# ONLY="tbd symbolic" picks groups. CLEVR=DIR times real programs, in place of generated ones.
bench: $(INSTALLED)
	$(BIN)/python -m nmn.experiments.speed $(ONLY) $(if $(CLEVR),--clevr '$(CLEVR)') --json runs/bench.json

# It installs and fetches nothing. Without .venv, PYTHON must have pytest, pytest-xdist and the dependencies but spaCy.
GPU_PYTHON := $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON))
GPU_TESTS := tests/devices tests/layouts/test_captured_decoding.py \
	tests/execution/test_executor_modes.py tests/execution/test_indexed_conv.py
gpu-check: export PYTHONPATH := $(CURDIR):$(PYTHONPATH)
gpu-check:
	$(if $(wildcard $(INSTALLED)),,$(PYTHON) -c 'import setuptools; setuptools.setup()' --quiet egg_info)
	$(GPU_PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("gpu-check needs a CUDA device")'
	$(GPU_PYTHON) -m pytest --quiet --numprocesses auto --maxprocesses 8 $(GPU_TESTS)
	$(GPU_PYTHON) -m nmn.experiments.speed cuda operations --device cuda $(if $(CLEVR),--clevr '$(CLEVR)') \
		--markdown --json $(or $(OUT),runs)/gpu-check.json
