# Each target does its own set-up. docs/internals/development.md describes them.
PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: help demo test test-node test-consumers bench dist lint format docs proto install
.NOTPARALLEL:

help:
	@echo "make demo            publish from two real kubelets on this machine; KEEP=1 leaves them running"
	@echo "make test            run all checks and tests"
	@echo "make test-node       run the image and the chart in a virtual machine; needs root; ARGS='-k upgrade'"
	@echo "make test-consumers  run other projects' schedulers and publishers; NRT_CONSUMERS=FOLDER"
	@echo "make bench           measure the agent beside peers; RTE=PATH NFD=PATH SCHEDULER=PATH ARGS=--help"
	@echo "make dist            build the wheel, the chart and plain manifests; IMAGE=REPOSITORY"
	@echo "make lint            run the checks alone"
	@echo "make format          format the code"
	@echo "make docs            write the manual's tables of flags again; PICTURES=1 also runs the demo for its pictures"
	@echo "make proto           compile podresources.proto again"
	@echo "make install         only set up .venv"

demo: install
	@$(BIN)/python -m sandbox.demo $(if $(filter-out 0,$(KEEP)),--keep)

test: lint
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --durations 10

test-node: install
	$(BIN)/pytest tests/node --verbose --capture no --tb short --timeout 2400 --durations 10 $(ARGS)

test-consumers: install
	$(if $(NRT_CONSUMERS),NRT_CONSUMERS='$(NRT_CONSUMERS)') $(BIN)/pytest tests/consumers $(ARGS)

bench: install
	$(BIN)/python -m benchmarks.compare $(if $(RTE),--rte '$(RTE)') $(if $(NFD),--nfd '$(NFD)') \
	  $(if $(SCHEDULER),--scheduler '$(SCHEDULER)') $(ARGS)

dist: install
	@$(BIN)/python -m release.dist --image '$(IMAGE)' --tag '$(TAG)'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: install
	$(BIN)/python -m release.reference
	$(if $(PICTURES),$(BIN)/python -m release.pictures)

proto: install
	$(BIN)/python -m grpc_tools.protoc -I . --python_out . --pyi_out . nrt_operator/kubelet/podresources.proto

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "$(PYTHON) is missing or older than 3.11. Install a newer one and name it: make PYTHON=python3.12 ..." >&2; \
	  exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
	  echo "$(PYTHON) cannot make a virtual environment. On Debian and Ubuntu: sudo apt install python3-venv" >&2; \
	  exit 1; }
	$(PYTHON) -m venv --clear .venv
