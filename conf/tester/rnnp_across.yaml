defaults:
  - rnnp
  - _self_

name: rnnp_across
hybrids:
  _target_: rnnp.testers.hybrids.AcrossClasses
