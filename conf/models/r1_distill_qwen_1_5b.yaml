# @package models.r1_distill_qwen_1_5b
model: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B
context: 32768
serve:
  gpus: 1
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
