name: symmetric
_target_: rnnp.data.corruption.Symmetric
