# @package models.qwen3_4b_thinking
# Checked against vLLM 0.35.0.
model: Qwen/Qwen3-4B-Thinking-2507
context: 32768
thinks_first: true
serve:
  gpus: 1
  download_gb: 8
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --reasoning-parser deepseek_r1 --enable-auto-tool-choice --tool-call-parser hermes
