# @package _global_
# Stage 2 of the bundled ProtoNet, sized for 2 cores.
defaults:
  - override /model: protonet
  - override /data: mini_imagenet

init: required # Name the bundled_pretrain run.
model:
  temperature: 8
  optimizer: { rate: 3e-4 }

episodes: 150
trainer: { max_epochs: 3 }
