# @package _global_
# Section 5.4: hybrids that keep their parents' label.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp_labelled,nnp,rnnp
