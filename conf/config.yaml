# Every other key has its default in orchestrator/config/schema.py; `stepsweep --cfg job` prints them all.
defaults:
  - _self_
  - models: []
  - suite: arithmetic
  - experiment: quickstart
