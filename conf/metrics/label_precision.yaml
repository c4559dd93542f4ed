# The average precision with which a tester finds the wrong support labels.
label_precision:
  _target_: torchmetrics.classification.BinaryAveragePrecision
  judges: labels
