# @package models.olmo3_7b_think
# Checked against vLLM 0.35.0.
model: allenai/Olmo-3-7B-Think
context: 32768
thinks_first: true
serve:
  gpus: 1
  download_gb: 14.6
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --reasoning-parser olmo3 --enable-auto-tool-choice --tool-call-parser olmo3
