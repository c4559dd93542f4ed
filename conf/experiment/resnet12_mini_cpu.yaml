# @package _global_
# Stage 1 of ResNet-12 on mini-ImageNet, in about 12 hours on 2 cores that have bfloat16.
defaults:
  - override /model: pretrain
  - override /backbone: resnet12
  - override /data: mini_imagenet

model:
  batch_size: 256
  # A network does well on images of up to 4/3 of its last size, so 64 px is enough for 84.
  early_sizes: [32, 32, 32, 32, 32, 48, 48, 64]
  epochs_per_size: 48
  augmentation: { smallest_crop: 0.5, flip: true }
  optimizer: { name: muon, rate: 0.02, weight_decay: 0.05, schedule: trapezoid }

validation: { episodes: 2000 }
trainer:
  limit_train_batches: 50 # An epoch is a third of the images, so a stop loses 4 minutes at most.
  max_epochs: 384
  check_val_every_n_epoch: 24
  precision: auto
