# @package _global_
# The three sizes of SmolLM2 on strict items of growing length, on the CPU: stepsweep experiment=smollm2
defaults:
  - override /models: [smollm2_1_7b, smollm2_360m_llamacpp, smollm2_135m]
  - override /suite: arithmetic_strict
