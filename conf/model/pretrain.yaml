name: pretrain
_target_: rnnp.models.pretrain.Pretrain
batch_size: 64
early_sizes: [] # image sizes for the first epochs
epochs_per_size: 1 # how long each of early_sizes lasts
rotation_weight: 0 # of the loss for telling how each image was rotated
compile: false # torch.compile the backbone, which pays off in a long run on a GPU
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
