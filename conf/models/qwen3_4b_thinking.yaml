# @package models.qwen3_4b_thinking
model: Qwen/Qwen3-4B-Thinking-2507
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
