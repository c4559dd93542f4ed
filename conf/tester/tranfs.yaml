name: tranfs
_target_: rnnp.testers.TraNFS
weights: bundled # or a run of `train.py model=tester tester=tranfs`
