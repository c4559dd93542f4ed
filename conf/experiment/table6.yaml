# @package _global_
# Table 6: fine-tuning with noisy-label methods. This needs the images.
defaults:
  - override /data: mini_imagenet

normalize: false # The paper doesn't normalise.

grids:
  - &conditions
    model: feat
    shots: 5,10
    noise: 0.4
    tester: rnnp
  - <<: *conditions
    tester: coteaching_plus,jocor
    tester.rate: 1e-5 # Their default rate suits Conv-4, and costs ResNet-12 up to 13 points.
