# The oracle is a reference, not a rival: it is NNP, with the wrong supports hidden from it.
name: oracle
_target_: rnnp.testers.nnp.Oracle
