# The first of these Pythons that is installed and works. Hydra doesn't run on 3.14.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: run test lint lint-pages install paper bundled bundled-sieve bundled-resnet12

run: $(INSTALLED)
	@$(BIN)/python test.py checkpoint=bundled backbone=resnet12 data=mini_imagenet \
		model=protonet,feat noise=0,0.2,0.4 tester=nnp,rnnp,sieve -m

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED) lint-pages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-pages:
	@command -v npx >/dev/null || { echo "The pages' linter needs Node.js and npm: install them."; exit 1; }
	$(BIOME) check --error-on-warnings

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@test -n "$(PYTHON)" || { echo "rnnp needs Python 3.11, 3.12 or 3.13: install one."; exit 1; }
	@echo "Installing into $(VENV). PyTorch is large, so this can take some minutes."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

# From mini-ImageNet's images to the paper's Table 1, with ResNet-12. RECIPE is `quick` if there is a
# GPU, and else `cpu`. TRAIN and TEST hold further settings for each training, and for the table. If
# it is interrupted, the same command goes on where it stopped.
PAPER ?= outputs/paper
start = $(if $(wildcard $(PAPER)/$(1)/plan.json),resume=$(PAPER)/$(1),$(2) "data.path=$(DATA)" \
	hydra.run.dir=$(PAPER)/$(1))
RECIPE ?= $(shell $(BIN)/python -c 'from rnnp.util.devices import choose_device; \
	print("cpu" if choose_device("auto").type == "cpu" else "quick")')
STAGE = experiment=resnet12_mini_$(RECIPE)
BOTH = $(PAPER)/protonet,$(PAPER)/feat

paper: $(INSTALLED)
	@test -d "$(DATA)" || { echo "Name the data: make paper DATA=path/to/mini-imagenet"; exit 1; }
	$(BIN)/python train.py $(call start,pretrain,$(STAGE) $(TRAIN))
	$(BIN)/python train.py $(call start,protonet,$(STAGE)_protonet init=$(PAPER)/pretrain $(TRAIN))
	$(BIN)/python train.py $(call start,feat,$(STAGE)_feat init=$(PAPER)/pretrain $(TRAIN))
	$(BIN)/python test.py $(call start,table1,experiment=table1 checkpoint=$(BOTH) $(TEST)) -m

bundled-resnet12: $(INSTALLED)
	$(BIN)/python -m rnnp.jobs.bundle $(PAPER)/protonet
	$(BIN)/python -m rnnp.jobs.bundle $(PAPER)/feat

# Remake everything else in src/rnnp/pretrained, or Sieve and the pile's network alone.
# Its README says what DATA, CROWD and OTHERS are.
RUNS ?= outputs/bundled
train = $(BIN)/python train.py experiment=bundled_$(1) "data.path=$(DATA)" hydra.run.dir=$(RUNS)/$(1)
bundle = $(BIN)/python -m rnnp.jobs.bundle $(RUNS)/$(1)
FURTHER_DATA = "model.crowd=$(CROWD)" "model.others=[$(OTHERS)]"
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
	$(call train,sieve) $(FURTHER_DATA) && $(call bundle,sieve/last.ckpt)
	$(call train,pile) $(FURTHER_DATA) && $(call bundle,pile/last.ckpt)
