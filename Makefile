PYTHON ?= $(firstword $(shell command -v python3.11) python3)
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# Named in full because make looks up a simple command in the PATH that it was started with.
BIN := $(VENV)/bin
READY := $(VENV)/ready
# The S3 server needs boto3, which pip cannot resolve together with s3fs.
S3_VENV := build/s3-server

.PHONY: all env test lint test-slow test-s3 test-cluster soak bench bench-cache lock

all: $(READY)
	@test -e .git || $(BIN)/dvc config --local core.no_scm true
	$(BIN)/dvc repro

env: $(READY)

$(READY): pyproject.toml requirements.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

test: lint
	$(BIN)/pytest -n 2

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(READY)
	$(BIN)/pytest -m slow

$(S3_VENV)/ready:
	$(PYTHON) -m venv --clear $(S3_VENV)
	$(S3_VENV)/bin/python -m pip install --quiet 'moto[server]==5.2.7'
	touch $@

test-s3: $(READY) $(S3_VENV)/ready
	MOTO_SERVER="$(CURDIR)/$(S3_VENV)/bin/moto_server" $(BIN)/pytest -m s3

test-cluster: $(READY)
	$(BIN)/pytest -m 'slow or not slow' tests/cache/test_cluster.py

FAULTS ?= 1000
SEED ?= 0
soak: $(READY)
	$(BIN)/python -m tests.cache.soak $(FAULTS) $(SEED)

bench-cache: $(READY)
	$(BIN)/python -m tests.cache.measure $(FIGURES)

bench: $(READY)
	$(BIN)/ipubuild bench build
	$(BIN)/ipubuild bench expansion
	$(BIN)/ipubuild bench estimates
	$(BIN)/ipubuild bench placement

lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/python -m pip install --quiet --editable '.[dev]'
	{ head -n 1 requirements.lock; build/lock/bin/python -m pip freeze --exclude-editable; } > build/requirements.lock
	mv build/requirements.lock requirements.lock
