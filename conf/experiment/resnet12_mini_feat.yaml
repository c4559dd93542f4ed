# @package _global_
# Stage 2 of the paper's FEAT on mini-ImageNet.
defaults:
  - resnet12_mini_protonet
  - override /model: feat

model:
  balance: 0.1
  auxiliary_temperature: 32
  adapter_rate_factor: 10
  optimizer: { rate: 2e-4 }
