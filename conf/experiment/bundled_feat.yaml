# @package _global_
# Stage 2 of the bundled FEAT, sized for 2 cores.
defaults:
  - bundled_protonet
  - override /model: feat

model:
  temperature: 4
  auxiliary_temperature: 8
  adapter_rate_factor: 10
