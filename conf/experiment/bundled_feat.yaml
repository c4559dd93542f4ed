# @package _global_
# Stage 2 of the bundled FEAT, sized for 2 cores.
defaults:
  - bundled_protonet
  - override /model: feat

model:
  temperature: 16
  auxiliary_temperature: 32
  adapter_rate_factor: 10
