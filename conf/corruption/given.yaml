name: given
_target_: rnnp.data.corruption.Given
