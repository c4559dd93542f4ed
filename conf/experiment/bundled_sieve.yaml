# @package _global_
# The bundled Sieve.
defaults:
  - override /model: sieve
  - override /data: mini_imagenet

episodes: 32000
validation:
  episodes: 6400
trainer:
  max_epochs: 16
  gradient_clip_val: 1.0
