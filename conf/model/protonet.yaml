name: protonet
_target_: rnnp.models.protonet.ProtoNet
temperature: 32
augmentation:
  smallest_crop: 1.0
  jitter: 0.0
  flip: false
  padding: 0
optimizer:
  name: adam
  rate: 2e-3
  weight_decay: 0.0
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
