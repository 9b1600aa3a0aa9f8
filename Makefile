.DEFAULT_GOAL := help
.PHONY: help install demo test test-slow test-long test-faults soak test-cluster test-floor test-connect test-matrix lint format bench bench-hudi bench-iceberg wheel clean

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv --clear $(VENV)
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
PAIR_3.5 := pyspark==3.5.10 delta-spark==3.3.3
PAIR_4.0 := pyspark==4.0.5 delta-spark==4.0.1
PAIR_4.1 := pyspark==4.1.4 delta-spark==4.4.1
PAIR_4.2 := pyspark==4.2.0 delta-spark==4.4.1
# They run as on EMR 7: on Python 3.11 and Java 17, by default from Debian's packages.
FLOOR_PYTHON ?= /usr/bin/python3.11
FLOOR_JAVA ?= $(or $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk-*)),$(error Set FLOOR_JAVA to the home of a Java 17))
ON_FLOOR = JAVA_HOME="$(FLOOR_JAVA)" PATH="$(FLOOR_JAVA)/bin:$$PATH"
SPARKS := 3.5 4.0 4.1 4.2
SHORT := -m portable
MATRIX := -m "portable or not long" tests/test_portable.py tests/test_model.py tests/test_formats.py tests/test_text.py

.PRECIOUS: build/spark-%/installed
build/spark-%/installed: setup.cfg
	$(FLOOR_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]" "pandas<3" $(PAIR_$*)
	touch $@

test-floor: build/spark-3.5/installed ## Run a short selection on Python 3.11, Java 17, Spark 3.5 and Delta 3.3
	$(ON_FLOOR) build/spark-3.5/bin/pytest $(SHORT) $(ARGS)

test-connect: install ## Run a short selection over Spark Connect
	$(BIN)/pytest --connect $(SHORT) $(ARGS)

test-matrix: install $(SPARKS:%=build/spark-%/installed) ## Run the model and format tests on each Spark
	for spark in $(SPARKS); do $(ON_FLOOR) build/spark-$$spark/bin/pytest $(MATRIX) $(ARGS) || exit 1; done
	$(BIN)/pytest $(MATRIX) $(ARGS)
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
	$(ON_FLOOR) build/spark-3.5/bin/python benchmarks/hudi.py

bench-iceberg: build/spark-4.1/installed ## Time lakestow beside Iceberg, on Spark 4.1
	$(ON_FLOOR) PYTHONPATH=tests build/spark-4.1/bin/python benchmarks/run.py --only apply --only deferred $(ARGS)

wheel: install ## Build the wheel into dist/
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

clean: ## Remove what the other targets made
	rm -rf $(VENV) build dist lib/*.egg-info
