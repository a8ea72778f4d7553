# Items in which one wrong step always changes the answer, short enough for small models on a CPU.
defaults:
  - arithmetic
  - _self_

variant: strict
inputs: [int_1_10]
operations: [mixed]
look_back: [1, 3]
steps: [1, 2, 4, 6, 8, 12, 16]
samples: 10
