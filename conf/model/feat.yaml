defaults:
  - protonet
  - _self_

name: feat
_target_: rnnp.models.feat.Feat
balance: 0.1 # This weights the auxiliary loss.
auxiliary_temperature: 64
adapter_rate_factor: 1
