# @package _global_
# Every tester that works on features, on clean labels and under every noise model.
defaults:
  - override /data: mini_imagenet

grids:
  - model: protonet
    noise: 0
    tester: &testers "nnp,sieve,rnnp,rnnp_official,rnnp_hard,rnnp_across,rnnp_gaussian,\
      rnnp_labelled,median,weighted_l2,weighted_l1,weighted_cosine,nearest_k,matching,linear,\
      lda,ridge,oracle,tranfs" # TraNFS drops out on a network that it was not trained for.
  - model: protonet
    noise: 0.4
    corruption: permute,symmetric,paired,outlier,flip
    tester: *testers
