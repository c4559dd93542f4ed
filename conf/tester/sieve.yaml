name: sieve
_target_: rnnp.testers.Sieve
weights: bundled # or a run of `train.py model=sieve`
