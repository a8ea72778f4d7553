# @package models.vllm
# Set context to its --max-model-len: it refuses an output cap that passes that.
# Reasoning stays inside the text unless it has a --reasoning-parser.
# Tools need --enable-auto-tool-choice and a --tool-call-parser.
base_url: http://127.0.0.1:8000/v1
model: ???
label: ${.model}
stream: true
