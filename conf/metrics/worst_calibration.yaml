# The largest gap between confidence and accuracy in any of 10 bins of confidence.
worst_calibration:
  _target_: torchmetrics.classification.MulticlassCalibrationError
  n_bins: 10
  norm: max
  pooled: true # It is computed over all queries at once, since one episode's can't fill the bins.
