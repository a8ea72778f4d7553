# @package models.openrouter
# One name may be served by several hosts at different precisions: pin one with extra_body.provider.only.
base_url: https://openrouter.ai/api/v1
model: ???
label: ${.model}
api_key_env: OPENROUTER_API_KEY
stream: true
extra_body:
  provider:
    require_parameters: true  # or a host may silently drop the temperature, tools or a schema
