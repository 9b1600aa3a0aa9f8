.DEFAULT_GOAL := help
.PHONY: help install demo test test-long lint format bench wheel clean

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[local,dev]"
	touch $@

install: $(VENV)/installed ## Make a virtual environment with lakestow, Spark and the test tools

demo: install ## Store a small landing zone and show the result
	rm -rf build/demo
	$(BIN)/lakestow demo build/demo

test: install ## Run the tests (ARGS="-k name" picks some)
	$(BIN)/pytest $(ARGS)

test-long: install ## Run the longer suites: every format, codec and kill point
	$(BIN)/pytest -m long $(ARGS)

lint: install ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Format the code, and write the files that are made from it
	$(BIN)/lakestow settings --schema > conf/lakestow.schema.json
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: install ## Time lakestow beside its peers (ARGS="--help" lists the choices)
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

wheel: install ## Build the wheel into dist/
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

clean: ## Remove what the other targets made
	rm -rf $(VENV) build dist lib/*.egg-info
