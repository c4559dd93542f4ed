name: pretrain
_target_: rnnp.models.pretrain.Pretrain
batch_size: 64
early_sizes: [] # The first epochs shrink the images to these sizes.
epochs_per_size: 1 # Each of early_sizes lasts so many epochs.
rotation_weight: 0 # This weights a second loss, for telling how each image was rotated.
compile: false # true compiles the backbone, which pays off in a long run on a GPU.
augmentation:
  smallest_crop: 0.5
  jitter: 0.0
  flip: true
  padding: 0
optimizer:
  name: sgd
  rate: 0.05
  weight_decay: 5e-4
  schedule: one_cycle
  drop_at: []
  drop_by: 0.1
