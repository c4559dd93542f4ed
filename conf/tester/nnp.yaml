name: nnp
_target_: rnnp.testers.NNP
