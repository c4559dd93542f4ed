# @package _global_
# Stage 1 of ResNet-12 on mini-ImageNet, in a quarter of an hour on one H100.
# It has half of FEAT's epochs, and makes up for that by also learning how each image was rotated.
defaults:
  - override /model: pretrain
  - override /backbone: resnet12
  - override /data: mini_imagenet

model:
  batch_size: 256
  rotation_weight: 1
  compile: true
  augmentation: { smallest_crop: 0.25, jitter: 0.4, flip: true }
  optimizer: { rate: 0.15 }

save_every: 10
trainer:
  max_epochs: 230 # Keep this a multiple of 10, since only a validated epoch can become best.ckpt.
  check_val_every_n_epoch: 10
  log_every_n_steps: 150
  precision: bf16-mixed
  benchmark: true
