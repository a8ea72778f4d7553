# The quickstart's grid: short enough for a 360M model on a CPU to get some right.
defaults:
  - arithmetic
  - _self_

inputs: [int_1_10]
operations: [mixed]
look_back: [1, 3]
steps: [2, 3, 4, 5]
samples: 3
