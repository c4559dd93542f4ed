# @package _global_
# Table 5: other points in place of hybrids. Needs the images.
defaults:
  - override /data: mini_imagenet

normalize: false # as in the paper

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp_gaussian,rnnp_mixup,rnnp_cutmix,rnnp
