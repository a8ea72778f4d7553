# @package models.vllm
# vLLM refuses a request whose prompt plus output cap pass its --max-model-len: set context to that.
# Reasoning stays inside the text unless it has a --reasoning-parser. Tools need --enable-auto-tool-choice.
base_url: http://127.0.0.1:8000/v1
model: ???
label: ${.model}
stream: true
