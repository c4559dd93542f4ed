# The first of these Pythons that is installed and works. Hydra doesn't run on 3.14.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: run test lint install bundled bundled-sieve

run: $(INSTALLED)
	@$(BIN)/python test.py checkpoint=bundled data=mini_imagenet model=protonet,feat \
		noise=0,0.2,0.4 tester=nnp,rnnp,sieve -m

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@test -n "$(PYTHON)" || { echo "rnnp needs Python 3.11, 3.12 or 3.13: install one."; exit 1; }
	@echo "Installing into $(VENV). PyTorch is large, so this can take some minutes."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

# Remake everything in src/rnnp/pretrained, or Sieve alone. Its README says what DATA and CROWD are.
RUNS ?= outputs/bundled
train = $(BIN)/python train.py experiment=bundled_$(1) "data.path=$(DATA)" hydra.run.dir=$(RUNS)/$(1)
bundle = $(BIN)/python -m rnnp.jobs.bundle $(RUNS)/$(1)
require_data = @test -d "$(DATA)" -a -f "$(CROWD)" || \
	{ echo "Name the data: make $@ DATA=path/to/mini-imagenet CROWD=path/to/crowd.npz"; exit 1; }

bundled: $(INSTALLED)
	$(require_data)
	$(call train,pretrain)
	$(call train,protonet) init=$(RUNS)/pretrain && $(call bundle,protonet)
	$(call train,feat) init=$(RUNS)/pretrain && $(call bundle,feat)
	$(call train,tranfs) && $(call bundle,tranfs)
	$(MAKE) bundled-sieve

bundled-sieve: $(INSTALLED)
	$(require_data)
	$(call train,sieve) "model.crowd=$(CROWD)"
	$(call bundle,sieve/last.ckpt)
