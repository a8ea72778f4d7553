# @package models.smollm2_135m
# Runs on a CPU, under a llama.cpp that is built on first use. Needs the `local` extra, cmake and a C++ compiler.
model: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
context: 4096
decoding:
  max_tokens: 1024
serve:
  download_gb: 0.3
  command: >-
    {python} -P -m orchestrator.servers.llamacpp {model} --host {host} --port {port} --context {context}
