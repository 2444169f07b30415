PYTHON ?= $(firstword $(shell command -v python3.11) python3)
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# Named in full because make looks up a simple command in the PATH that it was started with.
BIN := $(VENV)/bin
READY := $(VENV)/ready
# The S3 server needs boto3, which pip cannot resolve together with s3fs.
S3_VENV := build/s3-server
# PyTorch is needed only to export the models that test-models builds.
EXPORT_VENV := build/exporter
ALLOW_NO_GIT := @test -e .git || $(BIN)/dvc config --local core.no_scm true

.PHONY: all env test lint test-slow test-s3 test-cluster test-browser test-models soak bench bench-cache figures pipeline lock

all: $(READY)
	$(ALLOW_NO_GIT)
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
	$(BIN)/pytest -m 'slow or not slow' tests/engine/test_cluster.py

test-browser: $(READY)
	@command -v chromium >/dev/null || { echo 'Install Chromium first; on Debian: sudo apt-get install chromium'; exit 1; }
	$(BIN)/python -m pip install --quiet --constraint requirements.lock playwright==1.66.1
	$(BIN)/pytest -m browser

$(EXPORT_VENV)/ready:
	$(PYTHON) -m venv --clear $(EXPORT_VENV)
	$(EXPORT_VENV)/bin/python -m pip install --quiet torch==2.13.0 'transformers>=5,<6' onnx onnxscript
	touch $@

test-models: $(READY) $(EXPORT_VENV)/ready
	$(BIN)/python -m pip install --quiet --no-deps 'tokenizers<1'
	$(EXPORT_VENV)/bin/python -m pip install --quiet scikit-image
	EXPORT_PYTHON="$(CURDIR)/$(EXPORT_VENV)/bin/python" $(BIN)/pytest -m models --capture=no

FAULTS ?= 1000
SEED ?= 0
soak: $(READY)
	$(BIN)/python -m tests.engine.soak $(FAULTS) $(SEED)

bench-cache: $(READY)
	$(BIN)/python -m tests.engine.measure $(FIGURES)

# KEEP=1 makes the new archive the one that git keeps and the docs show.
ARCHIVES := artifacts/archives
ARCHIVE := bench-$(shell date -u +%Y%m%d-%H%M%S)
bench: $(READY)
	$(ALLOW_NO_GIT)
	$(BIN)/ipubuild archive create $(ARCHIVE) --recipe benchmarks/recipe.yaml \
		$(if $(SNAPSHOTS),--snapshots "$(SNAPSHOTS)") $(if $(filter 1,$(KEEP)),--no-dvc)
	-$(BIN)/ipubuild archive compare benchmarks $(ARCHIVE)
ifeq ($(KEEP),1)
	rm -rf $(ARCHIVES)/benchmarks
	mv $(ARCHIVES)/$(ARCHIVE) $(ARCHIVES)/benchmarks
	$(MAKE) figures
endif

figures: $(READY)
	$(BIN)/python -m benchmarks.pages

pipeline: $(READY)
	$(BIN)/python -m ipubuild.driver.scaffold.files

lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/python -m pip install --quiet --editable '.[dev]'
	{ head -n 1 requirements.lock; build/lock/bin/python -m pip freeze --exclude-editable; } > build/requirements.lock
	mv build/requirements.lock requirements.lock
