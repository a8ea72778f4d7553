# @package models.qwen3_14b
model: Qwen/Qwen3-14B
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
