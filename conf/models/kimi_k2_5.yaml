# @package models.kimi_k2_5
# Too large for most single nodes, so it is hosted. Setting base_url turns `hosted` off.
model: moonshotai/Kimi-K2.5
context: 32768
stream: true
hosted:
  base_url: https://openrouter.ai/api/v1
  model: moonshotai/kimi-k2.5
  api_key_env: OPENROUTER_API_KEY
  extra_body:
    reasoning: {enabled: true}
    provider:
      require_parameters: true  # or a host may silently drop the temperature, tools or a schema
