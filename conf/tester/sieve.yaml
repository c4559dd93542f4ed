name: sieve
_target_: rnnp.testers.Sieve
weights: bundled # A run of `train.py model=sieve` serves too.
