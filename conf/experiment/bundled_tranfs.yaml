# @package _global_
# The bundled TraNFS, for the bundled ProtoNet's features, with Sieve's noise models and optimiser.
defaults:
  - override /model: tranfs
  - override /data: mini_imagenet

init: bundled
model:
  corruptions:
    permute: [0, 0.2, 0.4, 0.6]
    symmetric: [0, 0.2, 0.4, 0.6]
    paired: [0, 0.2, 0.4] # At 60%, the wrong class would look just like the right one.
    outlier: [0, 0.2, 0.4, 0.6]
    flip: [0.2, 0.4, 0.6]
  batch_size: 32
  optimizer: { name: soap, rate: 2e-3 }

episodes: 32000
validation:
  episodes: 2304 # This makes 4 batches for each of the 18 rates above.
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
