# @package _global_
# Stage 1 of the paper's ResNet-12 on tiered-ImageNet, with the settings of FEAT's authors.
defaults:
  - resnet12_mini_pretrain
  - override /data: tiered_imagenet

model:
  augmentation: { smallest_crop: 1.0, padding: 8 }
  optimizer: { drop_at: [400, 500, 550, 580] }

validation: { queries: 10 }
trainer: { max_epochs: 600 }
