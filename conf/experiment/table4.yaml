# @package _global_
# Table 4: hybrids across classes against hybrids within a class.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp_across,rnnp
