.DEFAULT_GOAL := help
.PHONY: help install demo test test-slow test-long test-faults soak test-cluster test-floor test-connect test-matrix lint format bench bench-hudi wheel clean

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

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

test-slow: install ## Run the slower scenarios that CI also runs
	$(BIN)/pytest -m "slow and not long" $(ARGS)

test-long: install ## Run the longer suites: every format, codec and kill point
	$(BIN)/pytest -m "long and not cluster and not faults" $(ARGS)

test-faults: install ## Fail every durable step of land, store, compact and erase
	$(BIN)/pytest -m faults $(ARGS)

soak: install ## Kill a run under a live stream 100 times, then compare with the model
	$(BIN)/python tests/soak.py $(ARGS)

test-cluster: install ## Run on standalone, YARN, HDFS, S3 (needs SeaweedFS's weed) and a Thrift metastore
	$(BIN)/pytest -m cluster $(ARGS)

# Spark's versions, each with the Delta that goes with it.
PAIR_3.5 := pyspark==3.5.7 delta-spark==3.3.3
PAIR_4.2 := pyspark==4.2.0 delta-spark==4.4.1
SHORT := -m portable
MATRIX := -m "portable or not long" tests/test_portable.py tests/test_model.py tests/test_formats.py tests/test_text.py

.PRECIOUS: build/spark-%/installed
build/spark-%/installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]" "pandas<3" $(PAIR_$*)
	touch $@

test-floor: build/spark-3.5/installed ## Run a short selection on Spark 3.5 with Delta 3.3
	build/spark-3.5/bin/pytest $(SHORT) $(ARGS)

test-connect: install ## Run a short selection over Spark Connect
	$(BIN)/pytest --connect $(SHORT) $(ARGS)

test-matrix: install build/spark-3.5/installed build/spark-4.2/installed ## Run the model and format tests on each Spark
	build/spark-3.5/bin/pytest $(MATRIX) $(ARGS)
	$(BIN)/pytest $(MATRIX) $(ARGS)
	build/spark-4.2/bin/pytest $(MATRIX) $(ARGS)
	$(BIN)/pytest --connect $(MATRIX) $(ARGS)

lint: install ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Format the code, and write the files that are made from it
	$(BIN)/lakestow settings --schema > conf/lakestow.schema.json
	$(BIN)/lakestow settings --reference > docs/reference.md
	$(BIN)/python benchmarks/chart.py
	for target in spark-submit databricks emr emr-serverless; do \
	  $(BIN)/lakestow deploy $$target -c conf/deploy/$$target.yaml -o conf/deploy/$$target --no-libraries >/dev/null; \
	done
	sed -i.old 's|$(CURDIR)/conf/deploy|/opt|' conf/deploy/spark-submit/crontab && rm conf/deploy/spark-submit/crontab.old
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: install ## Time lakestow beside its peers (ARGS="--help" lists the choices)
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

bench-hudi: build/spark-3.5/installed ## Time lakestow beside Hudi, on Spark 3.5
	build/spark-3.5/bin/python benchmarks/hudi.py

wheel: install ## Build the wheel into dist/
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

clean: ## Remove what the other targets made
	rm -rf $(VENV) build dist lib/*.egg-info
