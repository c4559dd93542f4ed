# @package _global_
# Stage 2 of FEAT, after resnet12_mini_cpu.
defaults:
  - resnet12_mini_quick_feat

episodes: 100
trainer: { precision: auto }
