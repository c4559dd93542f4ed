# @package _global_
# Table 2: Table 1 on tiered-ImageNet.
defaults:
  - table1
  - override /data: tiered_imagenet
