# @package models.openai_responses
# OpenAI's newer models take tools only through this API. It has no seed and no stop strings.
# extra_body.reasoning.effort sets how long a model thinks, and extra_body.reasoning.summary=auto returns a summary.
provider: openai_responses
base_url: https://api.openai.com/v1
model: ???
label: ${.model}
api_key_env: OPENAI_API_KEY
stream: true
decoding:
  temperature: null  # reasoning models refuse it
limits:
  tpm_counts: cap
