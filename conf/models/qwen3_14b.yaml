# @package models.qwen3_14b
# Checked against vLLM 0.35.0.
model: Qwen/Qwen3-14B
context: 32768
serve:
  gpus: 1
  download_gb: 29.5
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --reasoning-parser qwen3 --enable-auto-tool-choice --tool-call-parser hermes
