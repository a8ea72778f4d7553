# @package models.sglang
# Reasoning stays inside the text unless the server has a --reasoning-parser. Tools need a --tool-call-parser.
base_url: http://127.0.0.1:30000/v1
model: ???
label: ${.model}
stream: true
