# @package models.sarvam_30b
model: sarvamai/sarvam-30b
context: 32768
serve:
  gpus: 2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --trust-remote-code
