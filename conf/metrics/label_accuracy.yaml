# The share of support labels that a tester rightly calls right or wrong.
label_accuracy:
  _target_: torchmetrics.classification.BinaryAccuracy
  judges: labels
