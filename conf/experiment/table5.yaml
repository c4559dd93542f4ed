# @package _global_
# Table 5 replaces the hybrids by random points, Mixup and CutMix. This needs the images.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp_gaussian,rnnp_mixup,rnnp_cutmix,rnnp
