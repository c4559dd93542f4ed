name: sieve_transductive
_target_: rnnp.testers.TransductiveSieve
weights: bundled # A run of `train.py model=sieve` serves too.
