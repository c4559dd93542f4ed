defaults:
  - rnnp
  - _self_

name: rnnp_official
alpha: 0.9
beta: 4
iterations: 2
temperature: 1.0
include_query: false
