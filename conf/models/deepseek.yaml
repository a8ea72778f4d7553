# @package models.deepseek
# Thinking is on by default, and silently ignores the temperature. extra_body.thinking.type=disabled turns it off.
base_url: https://api.deepseek.com/v1
model: ???
label: ${.model}
api_key_env: DEEPSEEK_API_KEY
stream: true
