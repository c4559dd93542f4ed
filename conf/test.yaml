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

checkpoint: auto # a file, a run's folder, bundled, or auto
split: test # or val, for choosing settings
baseline: null # the tester that a sweep's report measures gains from; by default, plain NNP
normalize: auto # true, false, or best; auto is best in a comparison of testers, unless the model is bundled
skip_trained_classes: false # leave out classes that the weights were trained on, rather than refuse
save_episodes: false # keep the features, the episodes and each query's answer, for NumPy and the report

# What is left null here comes from the checkpoint.
model:
  name: null
backbone:
  family: null
  image_size: null
  channels: null
  weights: null # a plain state dict, in place of a checkpoint
data:
  name: null
  path: null
  download: null

hydra:
  job:
    name: test
