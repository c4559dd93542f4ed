name: permute
_target_: rnnp.data.corruption.Permute
