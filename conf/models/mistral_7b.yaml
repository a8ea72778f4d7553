# @package models.mistral_7b
# Checked against vLLM 0.35.0.
model: mistralai/Mistral-7B-Instruct-v0.3
context: 32768
serve:
  gpus: 1
  download_gb: 14.5
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --enable-auto-tool-choice --tool-call-parser mistral
