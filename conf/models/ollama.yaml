# @package models.ollama
# Ollama may silently drop the start of whatever passes its window, which is 4,096 on most machines.
# Start it with a larger OLLAMA_CONTEXT_LENGTH, and set context to match.
base_url: http://127.0.0.1:11434/v1
model: ???
label: ${.model}
context: 4096
limits:
  concurrency: 1  # it queues whatever passes OLLAMA_NUM_PARALLEL
