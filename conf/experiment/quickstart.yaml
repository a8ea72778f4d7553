# @package _global_
# A small real model on this machine's CPU: stepsweep
defaults:
  - override /models: [smollm2_360m]
  - override /suite: arithmetic_small
