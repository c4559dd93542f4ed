# @package _global_
# Table 3: hard against soft k-means.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp_hard,rnnp
