# @package _global_
# The bundled Sieve.
defaults:
  - override /model: sieve
  - override /data: mini_imagenet

model:
  optimizer: { schedule: trapezoid }

episodes: 32000
validation:
  episodes: 3200
trainer:
  max_epochs: 60
  check_val_every_n_epoch: 6
  gradient_clip_val: 2.0
