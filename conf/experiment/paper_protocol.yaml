# @package _global_
# The paper's grid as its authors ran it: their prompt, sent as raw text with no chat template.
#   stepsweep experiment=paper_protocol suite.prompts=prompts.json
defaults:
  - paper
  - override /suite: arithmetic_authors
  - _self_

model_defaults:
  provider: openai_completions
