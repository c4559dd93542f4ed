defaults:
  - common
  - _self_
  - tester: nnp
  - model: null
  - backbone: null
  - data: null
  - corruption: permute
  - metrics: null
  - callbacks: null
  - logger: null
  - experiment: null
  - override hydra/help: test
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

checkpoint: auto # Give a file, a run's folder, bundled, or auto.
split: test # Use val for choosing settings.
baseline: null # A sweep's report measures gains from this tester, by default plain NNP.
normalize: auto # Give true, false or best. docs/reference.md says which of them auto means.
skip_trained_classes: false # true leaves out the training classes, rather than refuse the test.
save_episodes: false # true keeps the features, the episodes and each query's answer.

# What is left null here comes from the checkpoint.
model:
  name: null
backbone:
  family: null
  image_size: null
  channels: null
  weights: null # A plain state dict here replaces the checkpoint.
data:
  name: null
  path: null
  download: null

hydra:
  job:
    name: test
