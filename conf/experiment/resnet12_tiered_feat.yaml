# @package _global_
# Stage 2 of the paper's FEAT on tiered-ImageNet.
defaults:
  - resnet12_mini_feat
  - override /data: tiered_imagenet

model: { temperature: 32, auxiliary_temperature: 64 }
