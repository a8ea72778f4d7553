# The paper's whole grid, in the authors' wording.
defaults:
  - arithmetic
  - _self_

prompts: prompts.json  # prompts/prompts.json in github.com/SaileshP97/arithmetic-procedural-reasoning
