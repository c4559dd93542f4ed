# This is model=tester tester=tranfs, with the weights of TraNFS's loss as settings.
defaults:
  - tester
  - _self_
  - override /tester@_global_.tester: tranfs

name: tranfs
wrongness_weight: 0.5
clean_mean_weight: 1.0
