# @package models.nemotron3_nano_30b
# Checked against vLLM 0.35.0.
model: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
context: 32768
thinks_first: true
serve:
  gpus: 2
  download_gb: 63.2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --trust-remote-code
    --reasoning-parser nemotron_v3 --enable-auto-tool-choice --tool-call-parser qwen3_coder
