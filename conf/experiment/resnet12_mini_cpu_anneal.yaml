# @package _global_
# Make a usable model of an unfinished resnet12_mini_cpu run, which stays as it is.
defaults:
  - resnet12_mini_cpu

init: required # Name that run's last.ckpt.
model:
  early_sizes: [48, 64, 64]
  epochs_per_size: 4
  optimizer: { rate: 0.01 }

trainer: { max_epochs: 12, check_val_every_n_epoch: 12 }
