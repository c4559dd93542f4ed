defaults:
  - rnnp
  - _self_

name: rnnp_cutmix
alpha: 0.9
hybrids:
  _target_: rnnp.testers.image_hybrids.CutMix
