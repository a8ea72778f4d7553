# @package models.vllm
# Set context to its --max-model-len. It lowers an output cap that does not fit beside the prompt, and refuses
# one that alone passes the window. Start it with --generation-config vllm, or it takes a repetition penalty
# and other sampling settings from the weights.
# Reasoning stays inside the text unless it has a --reasoning-parser.
# Tools need --enable-auto-tool-choice and a --tool-call-parser.
base_url: http://127.0.0.1:8000/v1
model: ???
label: ${.model}
stream: true
# As vllm/NAME, the sweep serves it, unless it is given a base_url. Checked against vLLM 0.35.0.
by_name:
  base_url: null
  serve:
    fit: gpu
    command: >-
      vllm serve {model} --host {host} --port {port} --revision {revision}
      --tensor-parallel-size {gpus} --max-model-len {context}
