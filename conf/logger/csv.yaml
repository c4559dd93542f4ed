# Writes csv/version_0/metrics.csv in the job's folder.
csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  name: csv
