# @package models.azure
# base_url is https://RESOURCE.openai.azure.com/openai/v1, and model is the deployment's name.
# For the older form, end base_url with /openai/deployments/NAME and put api-version in query.
# For an Entra token, set api_key_header=null. Reasoning models need decoding.temperature=null.
base_url: ???
model: ???
label: ${.model}
api_key_env: AZURE_OPENAI_API_KEY
api_key_header: api-key
max_tokens_field: max_completion_tokens
stream: true
limits:
  tpm_counts: cap
