# @package models.smollm2_1_7b
# Runs on a CPU, under a llama.cpp that is built on first use. Needs the `local` extra, cmake and a C++ compiler.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_0
context: 4096
decoding:
  max_tokens: 1024
serve:
  download_gb: 3.4
  command: >-
    {python} -P -m orchestrator.servers.llamacpp {model} --host {host} --port {port} --context {context}
