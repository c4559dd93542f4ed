# @package _global_
# Stage 2 of the paper's ProtoNet on tiered-ImageNet.
defaults:
  - resnet12_mini_protonet
  - override /data: tiered_imagenet

model: { temperature: 32, optimizer: { rate: 2e-4 } }
