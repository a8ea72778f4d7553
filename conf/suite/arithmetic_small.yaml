# The quickstart's grid: over these lengths, a 360M model falls from right to wrong.
defaults:
  - arithmetic
  - _self_

inputs: [int_1_10]
operations: [mixed]
look_back: [1, 3]
steps: [1, 3, 6]
samples: 3
