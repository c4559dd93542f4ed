name: lda
_target_: rnnp.testers.LDA
shrinkage: 1.0
