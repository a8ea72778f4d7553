# @package _global_
# The paper's 14 models by 55 datasets, 770,000 generations: stepsweep experiment=paper
defaults:
  - override /models:
      - r1_distill_qwen_1_5b
      - r1_distill_qwen_7b
      - r1_distill_qwen_14b
      - qwen3_4b_thinking
      - qwen3_14b
      - olmo3_7b_think
      - mistral_7b
      - openthinker2_7b
      - ministral3_14b_reasoning
      - magistral_small
      - sarvam_30b
      - nemotron3_nano_30b
      - gpt_oss_120b
      - deepseek_v3_2
  - override /suite: arithmetic
