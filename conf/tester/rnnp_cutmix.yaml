defaults:
  - rnnp
  - _self_

name: rnnp_cutmix
hybrids:
  _target_: rnnp.testers.image_hybrids.CutMix
