# @package models.sarvam_30b
# Checked against vLLM 0.35.0.
# No parser of vLLM's is known to fit this model. Its reasoning stays in the text, a schema switches its thinking
# off, and it cannot run a tool strategy. Its weights are published as float32.
model: sarvamai/sarvam-30b
context: 32768
serve:
  gpus: 2
  download_gb: 128
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --trust-remote-code
