# @package _global_
# Table 6: fine-tuning with noisy-label methods. Needs the images.
defaults:
  - override /data: mini_imagenet

normalize: false # as in the paper

grids:
  - model: feat
    shots: 5,10
    noise: 0.4
    tester: coteaching_plus,jocor,rnnp
