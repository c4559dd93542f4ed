# @package _global_
# The testers that look at all the queries together, where classes have uneven numbers of them.
defaults:
  - override /data: mini_imagenet

queries: 1-30
normalize: best

grids:
  - model: protonet
    noise: 0,0.2,0.4
    tester: sieve,sieve_transductive,alpha_tim,paddle
