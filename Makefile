# `make run` and `make test` each work alone on a fresh clone.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH ?= torch==2.13.0
# The tests start hundreds of processes, which would each compile the harness anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint

run: $(VENV)/.run
	$(BIN)/pytest $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest tests -n 2 --dist worksteal -rfEs $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[cpu]'
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[cpu,torch,dev]'
	touch $@
