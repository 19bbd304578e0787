PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests mostly trace and compile, which takes one core. A file's tests share their compilations, and
# tests/conftest.py chooses the order of the files.
IN_PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install quickstart test test-newest test-oldest test-parity test-slow gpu-compiler test-gpu-compile lint format bench docs

install: $(VENV)/.installed-test

quickstart: $(VENV)/.installed-test
	$(BIN)/qajax train quickstart --out runs/quickstart
	$(BIN)/qajax export runs/quickstart --out runs/quickstart/export --overwrite
	$(BIN)/python examples/quickstart.py runs/quickstart/export

test: $(VENV)/.installed-test
	$(BIN)/pytest $(IN_PARALLEL)

# uv lists the newest Python first. The newest JAX and Flax often refuse a Python that qajax still supports.
NEWEST_PYTHON ?= $(firstword $(shell $(BIN)/uv python list --only-installed cpython 2>/dev/null))
test-newest: INTERPRETER = $(NEWEST_PYTHON)
test-newest: VERSIONS = --upgrade
test-oldest: INTERPRETER = 3.11
test-oldest: VERSIONS = --resolution lowest-direct

# The environment is made anew each time, since uv would keep an installed version that pyproject.toml still allows.
test-newest test-oldest: test-%: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(INTERPRETER) $(VENV)/$*
	$(BIN)/uv pip install --python $(VENV)/$* $(VERSIONS) --editable '.[test]'
	$(VENV)/$*/bin/pytest $(IN_PARALLEL)

test-parity: $(VENV)/.installed-test $(VENV)/.installed-parity
	$(BIN)/pytest $(IN_PARALLEL) -m 'parity and not slow'

test-slow: $(VENV)/.installed-test $(VENV)/.installed-parity $(VENV)/transformers-4/.installed
	$(BIN)/pytest -m slow

gpu-compiler: $(VENV)/gpu-compiler/.installed

test-gpu-compile: $(VENV)/gpu-compiler/.installed
	$(BIN)/pytest --numprocesses 2 -m gpu_compile

DATA ?= $(if $(QAJAX_DATA),$(QAJAX_DATA)/squad/dev-v2.0.json.gz,hf:rajpurkar/squad_v2:validation)
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed.throughput $(DATA) --all-peers $(OPTIONS)

docs: $(VENV)/.installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.installed-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("qajax needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet 'uv>=0.8'

# XLA's CUDA compiler at JAX's version, without the gigabytes of libraries that only a running program needs.
$(VENV)/gpu-compiler/.installed: $(VENV)/.installed-test
	jax=$$($(BIN)/python -c 'import jax; print(jax.__version__)') && \
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) \
		jax-cuda13-pjrt==$$jax jax-cuda13-plugin==$$jax 'nvidia-cudnn-cu13==9.*' 'nvidia-cuda-nvcc==13.0.*'
	@touch $@

# The last transformers that has the question-answering pipeline, in a folder of its own.
$(VENV)/transformers-4/.installed: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-conflicts --upgrade --target $(@D) 'transformers==4.57.*'
	@touch $@

# One marker per extra in pyproject.toml. Byte-compiling every dependency up front would double the wait.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	@touch $@
