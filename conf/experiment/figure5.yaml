# @package _global_
# Figure 5 counts the right support labels before and after refinement. The report has Figure 1 too.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    noise: 0.4
    tester: rnnp
