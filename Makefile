PYTHON ?= $(firstword $(shell command -v python3.11) python3)
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# Named in full because make looks up a simple command in the PATH that it was started with.
BIN := $(VENV)/bin
READY := $(VENV)/ready

.PHONY: all env test lint test-slow bench lock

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
