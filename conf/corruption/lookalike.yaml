name: lookalike
_target_: rnnp.data.corruption.Lookalike
sharpness: 4.0 # near 0, the images and their new labels are chosen at random
