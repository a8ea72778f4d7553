# @package models.magistral_small
# Checked against vLLM 0.35.0.
# The system prompt is Mistral AI's own for this model (SYSTEM_PROMPT.txt, Apache-2.0). It is in parts because
# vLLM writes the special tokens [THINK] and [/THINK] only for a thinking part.
model: mistralai/Magistral-Small-2509
context: 32768
system:
  - type: text
    text: |-
      First draft your thinking process (inner monologue) until you arrive at a response. Format your response using Markdown, and use LaTeX for any mathematical equations. Write both your thoughts and the response in the same language as the input.

      Your thinking process must follow the template below:
  - type: thinking
    thinking: Your thoughts or/and draft, like working through an exercise on scratch paper. Be as casual and as long as you want until you are confident to generate the response. Use the same language as the input.
    closed: true
  - type: text
    text: Here, provide a self-contained response.
serve:
  gpus: 1
  download_gb: 48
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --tokenizer-mode mistral --config-format mistral --load-format mistral
    --reasoning-parser mistral
    --enable-auto-tool-choice --tool-call-parser mistral
