# @package models.gpt_oss_120b
model: openai/gpt-oss-120b
context: 32768
serve:
  gpus: 2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
