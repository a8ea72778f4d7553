# @package _global_
# 14 simulated models over all 55 datasets, with no download: stepsweep experiment=rehearsal
defaults:
  - override /models:
      - sim_01
      - sim_02
      - sim_03
      - sim_04
      - sim_05
      - sim_06
      - sim_07
      - sim_08
      - sim_09
      - sim_10
      - sim_11
      - sim_12
      - sim_13
      - sim_14
  - override /suite: arithmetic_rehearsal
