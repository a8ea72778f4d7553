# @package models.smollm2_360m
# Runs on a CPU. Needs the `local` extra.
model: HuggingFaceTB/SmolLM2-360M-Instruct
context: 8192
decoding:
  max_tokens: 256
extra_body:
  # Without it, this server decodes greedily at any temperature.
  generation_config: '{"do_sample": true}'
limits:
  # The server writes one reply at a time, so more in flight would only be more to repeat after a crash.
  concurrency: 1
serve:
  command: transformers serve {model} --host {host} --port {port} --device cpu --dtype bfloat16
  version_command: transformers version
  download_gb: 0.7
