name: outlier
_target_: rnnp.data.corruption.Outlier
