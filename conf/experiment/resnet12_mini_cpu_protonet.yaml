# @package _global_
# Stage 2 of ProtoNet, after resnet12_mini_cpu.
defaults:
  - resnet12_mini_quick_protonet

episodes: 100
trainer: { precision: auto }
