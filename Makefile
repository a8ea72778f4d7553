PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q
LLAMACPP := $(BIN)/python -m orchestrator.servers.llamacpp
VLLM := .tools/vllm
PEERS := .tools/peers
FRAMEWORKS := .tools/frameworks
VLLM_VERSION := 0.35.0
SIZE ?= 1.7B
MODEL ?= HuggingFaceTB/SmolLM2-$(SIZE)-Instruct:$(if $(filter 1.7B,$(SIZE)),Q4_0,Q8_0)
PORT ?= 8080
# Many tests wait for a server, so two cores have room for this many at once.
WORKERS ?= 4

# Some images set this. Each of the many processes that the tests start would then compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run test lint test-slow test-cluster test-model test-vllm test-tools test-frameworks test-trl llamacpp serve bench

install: $(VENV)/.base

# Overrides go in ARGS: make run ARGS='suite.samples=10'
run: $(VENV)/.local
	$(BIN)/stepsweep $(ARGS)

# Builds llama.cpp for this CPU. Serving does so too, if need be.
llamacpp: $(VENV)/.base
	$(LLAMACPP)

# SmolLM2 under llama.cpp, on loopback: make serve SIZE=360M PORT=8081. SIZE is 135M, 360M or 1.7B.
serve: $(VENV)/.local
	$(LLAMACPP) $(MODEL) --host 127.0.0.1 --port $(PORT) $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) -n $(WORKERS) --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(VENV)/.dev
	$(PYTEST) -n $(WORKERS) --dist worksteal -m slow

test-cluster: $(VENV)/.dev $(VENV)/.cluster
	$(PYTEST) -m cluster

test-model: $(VENV)/.dev $(VENV)/.local
	HF_HUB_DISABLE_TELEMETRY=1 $(BIN)/python -c "from huggingface_hub import snapshot_download as fetch; \
		fetch('HuggingFaceTB/SmolLM2-360M-Instruct', allow_patterns=['*.json', '*.txt', 'model.safetensors'])"
	$(LLAMACPP) HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0 --prepare
	$(PYTEST) -m model

# vLLM takes 9 GB, in an environment of its own. No GPU is needed.
test-vllm: $(VENV)/.dev
	[ -d $(VLLM) ] || $(PYTHON) -m venv $(VLLM)
	$(BIN)/uv pip install --quiet --python $(VLLM)/bin/python vllm==$(VLLM_VERSION)
	VLLM_PYTHON=$(VLLM)/bin/python $(PYTEST) -m vllm

# Inspect AI and lm-eval get an environment of their own, so that the other tests run without their packages.
test-tools: $(VENV)/.dev
	[ -d $(PEERS) ] || $(PYTHON) -m venv --without-pip $(PEERS)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(PEERS)/bin/python --editable '.[inspect,lm-eval]'
	PEERS_BIN=$(abspath $(PEERS))/bin $(PYTEST) -n 2 -m tools

# The agents run in an environment of their own, as a team's would.
test-frameworks: $(VENV)/.dev
	[ -d $(FRAMEWORKS) ] || $(PYTHON) -m venv --without-pip $(FRAMEWORKS)
	$(BIN)/uv pip install --quiet --python $(FRAMEWORKS)/bin/python 'mcp>=2.4,<3' openai-agents \
		'pydantic-ai-slim[mcp,openai]' opentelemetry-sdk opentelemetry-exporter-otlp-proto-common
	FRAMEWORKS_PYTHON=$(abspath $(FRAMEWORKS))/bin/python $(PYTEST) -m frameworks

test-trl: $(VENV)/.dev $(VENV)/.local $(VENV)/.trl
	$(PYTEST) -m trl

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

$(VENV)/.dev $(VENV)/.cluster $(VENV)/.trl: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]'
	@touch $@
