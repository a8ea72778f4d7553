# @package models.sglang
# Reasoning stays inside the text unless the server has a --reasoning-parser. Tools need a --tool-call-parser.
base_url: http://127.0.0.1:30000/v1
model: ???
label: ${.model}
stream: true
# As sglang/NAME, the sweep serves it, unless it is given a base_url.
by_name:
  base_url: null
  serve:
    fit: gpu
    command: >-
      sglang serve --model-path {model} --host {host} --port {port} --revision {revision}
      --tp-size {gpus} --context-length {context}
