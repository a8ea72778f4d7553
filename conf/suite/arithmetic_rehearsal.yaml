# All 55 datasets, thinly: 440 items.
defaults:
  - arithmetic
  - _self_

steps: [5, 35, 65, 95]
samples: 2
