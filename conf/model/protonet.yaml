name: protonet
temperature: 32
optimizer:
  name: adam
  rate: 2e-3
  weight_decay: 0.0
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
