# @package models.gemini
# Thinking spends the output cap, so a small cap can leave no text. To get a summary of it, set
# extra_body.generationConfig.thinkingConfig.includeThoughts=true; models that do not think may refuse that.
provider: gemini
base_url: https://generativelanguage.googleapis.com/v1beta
model: ???
label: ${.model}
api_key_env: GEMINI_API_KEY
stream: true
