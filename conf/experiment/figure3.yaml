# @package _global_
# Figure 3 varies beta, the hybrids per support, up to the number of its classmates.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5
    noise: 0.4
    tester: rnnp
    tester.beta: 1,2,3,4
  - model: feat
    shots: 10
    noise: 0.4
    tester: rnnp
    tester.beta: 1,2,3,4,5,6,7,8,9
