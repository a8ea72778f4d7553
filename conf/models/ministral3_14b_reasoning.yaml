# @package models.ministral3_14b_reasoning
# Checked against vLLM 0.35.0.
# It thinks only under a system prompt that shows the form. This one is in our words; the maker's is
# SYSTEM_PROMPT.txt beside the weights. vLLM writes the tokens [THINK] and [/THINK] only for a thinking part.
model: mistralai/Ministral-3-14B-Reasoning-2512
context: 32768
system:
  - type: text
    text: "Think the task through before you reply, in the language of the task. Use this form:"
  - type: thinking
    thinking: Your working goes here, at whatever length you need to be sure of the result.
    closed: true
  - type: text
    text: Then comes your reply, which must make sense without the working.
serve:
  gpus: 1
  download_gb: 27.9
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --tokenizer-mode mistral --config-format mistral --load-format mistral
    --reasoning-parser mistral
    --enable-auto-tool-choice --tool-call-parser mistral
