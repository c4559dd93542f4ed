# @package _global_
# Table 1: NNP against RNNP on mini-ImageNet.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - model: protonet,feat
    shots: 5,10
    noise: 0,0.2,0.4
    tester: nnp,rnnp
