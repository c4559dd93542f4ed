name: flip
_target_: rnnp.data.corruption.Flip
