# @package _global_
# The bundled network that learns from an unlabelled pile.
defaults:
  - override /model: pile
  - override /data: mini_imagenet

model:
  optimizer: { schedule: trapezoid }

episodes: 1000
validation:
  episodes: 100
trainer:
  max_epochs: 27
  check_val_every_n_epoch: 9
  gradient_clip_val: 2.0
