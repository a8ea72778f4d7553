# @package models.r1_distill_qwen_7b
# Checked against vLLM 0.35.0.
# Its chat template has no place for tools, so it has no tool parser and cannot run a tool strategy.
model: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B
context: 32768
thinks_first: true
serve:
  gpus: 1
  download_gb: 15.2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --reasoning-parser deepseek_r1
