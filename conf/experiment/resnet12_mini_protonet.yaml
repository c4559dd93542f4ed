# @package _global_
# Stage 2 of the paper's ProtoNet on mini-ImageNet.
defaults:
  - override /model: protonet
  - override /backbone: resnet12
  - override /data: mini_imagenet

init: required # Name the run of stage 1.
model:
  temperature: 64
  optimizer:
    name: sgd
    rate: 1e-4
    weight_decay: 5e-4
    schedule: drops
    drop_at: [40, 80, 120, 160]
    drop_by: 0.5

episodes: 100
validation: { episodes: 600 }
trainer: { max_epochs: 200, precision: 16-mixed }
