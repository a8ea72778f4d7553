# @package models.mistral_7b
model: mistralai/Mistral-7B-Instruct-v0.3
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
