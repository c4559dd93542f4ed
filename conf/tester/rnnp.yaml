name: rnnp
_target_: rnnp.testers.RNNP
alpha: 0.8
beta: null # By default, a support makes a hybrid with each of its classmates.
iterations: 3
temperature: auto
include_query: true
hybrids:
  _target_: rnnp.testers.hybrids.Hybrids
assignment:
  _target_: rnnp.testers.assignment.Soft
