# @package _global_
# Every tester that works on features, on clean labels and under every noise model.
# With tester=NAME, a tester of your own meets the same conditions.
defaults:
  - override /data: mini_imagenet

normalize: best

# The first three grids are the conditions. The others repeat them with settings for one tester.
grids:
  - &clean
    model: protonet
    noise: 0
    tester: &testers "sieve,rnnp,rnnp_official,rnnp_hard,rnnp_across,rnnp_gaussian,\
      rnnp_labelled,ronfa,median,weighted_l2,weighted_l1,weighted_cosine,nearest_k,matching,\
      linear,oracle,tranfs" # TraNFS drops out on a network that it was not trained for.
  - &noisy
    model: protonet
    noise: 0.2,0.4
    corruption: permute,symmetric,paired,outlier,flip,lookalike
    tester: *testers
  - &outvoted # At 60%, `paired` is left out: its wrong class would look just like the right one.
    model: protonet
    noise: 0.6
    corruption: permute,symmetric,outlier,flip,lookalike
    tester: *testers
  # Plain NNP is the baseline, and normalised NNP a rival.
  - { <<: [&nnp { tester: nnp, normalize: "false,true" }, *clean] }
  - { <<: [*nnp, *noisy] }
  - { <<: [*nnp, *outvoted] }
  # With 5 noisy shots, LDA and ridge need more regularisation than their defaults give.
  - { <<: [&lda { tester: lda, tester.shrinkage: 1000 }, *clean] }
  - { <<: [*lda, *noisy] }
  - { <<: [*lda, *outvoted] }
  - { <<: [&ridge { tester: ridge, tester.penalty: 100 }, *clean] }
  - { <<: [*ridge, *noisy] }
  - { <<: [*ridge, *outvoted] }
