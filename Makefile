PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q

.PHONY: install run test lint test-slow test-cluster test-model bench

install: $(VENV)/.base

# Overrides go in ARGS: make run ARGS='suite.samples=10'
run: $(VENV)/.local
	$(BIN)/stepsweep $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

test-cluster: $(VENV)/.dev $(VENV)/.cluster
	$(PYTEST) -m cluster

test-model: $(VENV)/.dev $(VENV)/.local
	HF_HUB_DISABLE_TELEMETRY=1 $(BIN)/python -c "from huggingface_hub import snapshot_download as fetch; \
		fetch('HuggingFaceTB/SmolLM2-360M-Instruct', allow_patterns=['*.json', '*.txt', 'model.safetensors'])"
	$(PYTEST) -m model

# Name some of them in ARGS: make bench ARGS='overhead limits'
bench: $(VENV)/.dev
	$(BIN)/python -m bench $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stepsweep needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.local: pyproject.toml | $(BIN)/python
	@echo "Installing PyTorch and transformers into $(VENV): a download of about 3 GB on Linux, 6 GB on disk."
	@echo "The model is another 0.7 GB. For a trial without them: make install, then $(BIN)/stepsweep experiment=rehearsal"
	$(BIN)/python -m pip install --quiet --editable '.[local]'
	@touch $@

$(VENV)/.dev $(VENV)/.cluster: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]'
	@touch $@
