# @package models.openai
# Reasoning models refuse a temperature: set decoding.temperature=null for them. Their reasoning is not returned.
base_url: https://api.openai.com/v1
model: ???
label: ${.model}
api_key_env: OPENAI_API_KEY
max_tokens_field: max_completion_tokens
stream: true
limits:
  tpm_counts: cap
