# @package models.gpt_oss_120b
# Checked against vLLM 0.35.0.
model: openai/gpt-oss-120b
context: 32768
provider: openai  # under experiment=paper_protocol too: the authors reached it through a hosted API
serve:
  gpus: 2
  download_gb: 65.2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --reasoning-parser openai_gptoss --enable-auto-tool-choice --tool-call-parser openai
