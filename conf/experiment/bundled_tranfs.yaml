# @package _global_
# The bundled TraNFS, for the bundled ProtoNet's features.
defaults:
  - override /model: tranfs
  - override /data: mini_imagenet
  - override /corruption: symmetric

init: bundled
episodes: 8000
validation:
  episodes: 1000
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
