defaults:
  - rnnp
  - _self_

name: rnnp_mixup
hybrids:
  _target_: rnnp.testers.image_hybrids.Mixup
