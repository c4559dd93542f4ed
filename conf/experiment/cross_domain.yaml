# @package _global_
# A model that was trained on mini-ImageNet, tested on three other benchmarks.
#
# Say where they are with paths.cifar_fs and paths.cub, or with one data.path that holds them all,
# or fetch them with data.download=true. To test on only one, add data=NAME.
defaults:
  - override /data: cifar_fs

checkpoint: bundled # The folder of your own run on mini-ImageNet serves too.
normalize: best

paths:
  cifar_fs: null
  fc100: ${paths.cifar_fs} # One copy of CIFAR-100 serves both.
  cub: null

data:
  path: ${oc.select:paths.${data.name},null}

grids:
  - model: protonet
    data: cifar_fs,fc100,cub
    noise: 0,0.2,0.4
    tester: nnp,rnnp,sieve
