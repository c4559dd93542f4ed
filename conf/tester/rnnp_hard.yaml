defaults:
  - rnnp
  - _self_

name: rnnp_hard
assignment:
  _target_: rnnp.testers.assignment.Hard
