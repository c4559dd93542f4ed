name: tranfs
noises: [0.2, 0.4]
batch_size: 16 # episodes
wrongness_weight: 0.5
clean_mean_weight: 1.0
optimizer:
  name: adamw
  rate: 5e-4
  weight_decay: 0.01
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
