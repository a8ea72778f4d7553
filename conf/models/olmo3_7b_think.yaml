# @package models.olmo3_7b_think
model: allenai/Olmo-3-7B-Think
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
