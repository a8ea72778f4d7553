# @package models.llamacpp
# llama-server answers to any model name, so give the true one. Tools need its --jinja flag, and a chat
# template that has them. Its --parallel slots share --ctx-size: set context to one slot's part.
base_url: http://127.0.0.1:8080/v1
model: ???
label: ${.model}
limits:
  concurrency: 4  # match its --parallel; it queues the rest
# As llamacpp/NAME, the sweep serves it on the CPU, unless it is given a base_url.
by_name:
  base_url: null
  limits: null
  serve:
    fit: cpu
    command: >-
      {python} -P -m orchestrator.servers.llamacpp {model} --revision {revision} --host {host} --port {port}
      --context {context}
