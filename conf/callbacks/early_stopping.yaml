early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/accuracy
  mode: max
  patience: 3 # Training stops after so many validations in a row with no new best.
  min_delta: 0.0
