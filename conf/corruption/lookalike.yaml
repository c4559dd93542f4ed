name: lookalike
_target_: rnnp.data.corruption.Lookalike
sharpness: 4.0 # Near 0, the mislabelled images and their new labels are chosen at random.
