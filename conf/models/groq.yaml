# @package models.groq
# A request whose output cap passes your tokens a minute is refused outright: lower decoding.max_tokens.
base_url: https://api.groq.com/openai/v1
model: ???
label: ${.model}
api_key_env: GROQ_API_KEY
max_tokens_field: max_completion_tokens
stream: true
limits:
  tpm_counts: cap
