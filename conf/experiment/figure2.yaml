# @package _global_
# Figure 2 varies alpha, the share of a hybrid that comes from its own support.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp
    tester.alpha: 0.5,0.6,0.7,0.8,0.9
