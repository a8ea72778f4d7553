# @package models.openthinker2_7b
# Checked against vLLM 0.35.0.
# Its <think> is plain text, not the token that vLLM's deepseek_r1 parser needs. So it has no reasoning parser:
# its reasoning stays in the text, and a schema switches its thinking off.
model: open-thoughts/OpenThinker2-7B
context: 32768
serve:
  gpus: 1
  download_gb: 15.2
  command: >-
    vllm serve {model} --host {host} --port {port} --revision {revision}
    --tensor-parallel-size {gpus} --max-model-len {context}
    --enable-auto-tool-choice --tool-call-parser hermes
