# @package _global_
# Stage 2 of ProtoNet, after resnet12_mini_quick.
defaults:
  - override /model: protonet
  - override /backbone: resnet12
  - override /data: mini_imagenet

init: required # Name the resnet12_mini_quick run.
model:
  temperature: 16 # Of 4 to 128, this did best on validation classes.
  augmentation: { flip: true }
  optimizer: { name: sgd, rate: 1e-3, weight_decay: 5e-4 }

episodes: 250
validation: { episodes: 2000 }
trainer: { max_epochs: 4, precision: bf16-mixed, benchmark: true }
