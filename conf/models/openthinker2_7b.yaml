# @package models.openthinker2_7b
model: open-thoughts/OpenThinker2-7B
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
