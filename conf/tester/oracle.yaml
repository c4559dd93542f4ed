# A reference line: the evaluation hides the wrong supports from NNP.
name: oracle
_target_: rnnp.testers.nnp.Oracle
