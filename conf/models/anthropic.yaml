# @package models.anthropic
# Turn thinking on with extra_body.thinking. What comes back is then a summary at most, not the raw trace.
provider: anthropic
base_url: https://api.anthropic.com/v1
model: ???
label: ${.model}
api_key_env: ANTHROPIC_API_KEY
stream: true  # a long reply that is not streamed may lose its connection
decoding:
  temperature: null  # newer models refuse it, and older ones do while thinking
