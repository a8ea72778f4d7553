# @package models.endpoint
# Any OpenAI-compatible server:
#   stepsweep 'models=[endpoint]' models.endpoint.base_url=http://127.0.0.1:8000/v1 models.endpoint.model=NAME
base_url: ???
model: ???
label: ${.model}
