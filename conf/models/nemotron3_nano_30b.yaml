# @package models.nemotron3_nano_30b
model: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
context: 32768
serve:
  gpus: 2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --trust-remote-code
