name: tranfs
_target_: rnnp.testers.TraNFS
weights: bundled # A run of `train.py model=tester tester=tranfs` serves too.
