defaults:
  - common
  - _self_
  - tester: null
  - model: protonet
  - backbone: conv4
  - data: glyphs
  - corruption: permute
  - callbacks: null
  - logger: null
  - experiment: null
  - override hydra/help: train
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

init: null # Name a run to start from its backbone.
save_every: 1 # last.ckpt is saved after every so many epochs.

wandb:
  log_model: false # true logs best.ckpt as an artifact.

backbone:
  weights: null # Name a plain state dict to start from it.

# These episodes of validation classes choose best.ckpt.
validation:
  ways: ${ways} # "all" takes every validation class.
  shots: ${shots}
  queries: ${queries}
  episodes: 500
  noise: null # By default it is 0 for a backbone, and as in training for a tester.

trainer:
  max_epochs: 2
  log_every_n_steps: 20

hydra:
  job:
    name: train
