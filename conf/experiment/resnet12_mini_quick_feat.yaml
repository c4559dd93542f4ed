# @package _global_
# Stage 2 of FEAT, after resnet12_mini_quick.
defaults:
  - resnet12_mini_quick_protonet
  - override /model: feat

model:
  temperature: 64 # Of 16 to 128, this did best on validation classes.
  auxiliary_temperature: 32
  adapter_rate_factor: 10
  optimizer: { rate: 3e-3 }
