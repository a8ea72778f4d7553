# @package models.together
# Its limits hold for each second, and its rate headers are not read: give limits.rpm, or let the sweep find it.
base_url: https://api.together.xyz/v1
model: ???
label: ${.model}
api_key_env: TOGETHER_API_KEY
stream: true
