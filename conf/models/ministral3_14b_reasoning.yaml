# @package models.ministral3_14b_reasoning
model: mistralai/Ministral-3-14B-Reasoning-2512
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --tokenizer-mode mistral --config-format mistral --load-format mistral
    --reasoning-parser mistral
