defaults:
  - rnnp
  - _self_

name: rnnp_labelled
assignment:
  _target_: rnnp.testers.assignment.Labelled
