# @package _global_
# Figure 4 varies the number of rounds of clustering.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp
    tester.iterations: 1,2,3,4,5
