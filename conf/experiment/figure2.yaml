# @package _global_
# Figure 2: a support's share in its hybrids.
defaults:
  - override /data: mini_imagenet

normalize: false # as in the paper

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp
    tester.alpha: 0.5,0.6,0.7,0.8,0.9
