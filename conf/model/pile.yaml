defaults:
  - sieve
  - _self_

name: pile
_target_: rnnp.models.pile.PileLearner
rounds: 4
width: 32
batch_size: 1 # At 1, `episodes` counts batches, each of about 1,000 rows.
