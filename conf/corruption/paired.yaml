name: paired
_target_: rnnp.data.corruption.Paired
