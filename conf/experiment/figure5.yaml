# @package _global_
# Figure 5: right support labels before and after refinement. Its report has Figure 1 too.
defaults:
  - override /data: mini_imagenet

normalize: false # as in the paper

grids:
  - model: feat
    noise: 0.4
    tester: rnnp
