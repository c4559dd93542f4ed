# @package _global_
# Figure 6: the critical-difference diagram.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    noise: 0.2,0.4
    tester: nnp,rnnp
