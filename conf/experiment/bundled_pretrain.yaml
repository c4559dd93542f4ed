# @package _global_
# Stage 1 of the bundled Conv-4 models, sized for 2 cores.
defaults:
  - override /model: pretrain
  - override /data: mini_imagenet

model:
  early_sizes: [48, 48, 48, 48, 48, 48, 48, 48, 48, 64, 64, 64, 64]

trainer:
  max_epochs: 15
  check_val_every_n_epoch: 5
