defaults:
  - rnnp
  - _self_

name: rnnp_gaussian
hybrids:
  _target_: rnnp.testers.hybrids.Gaussian
  scale: 0.5
