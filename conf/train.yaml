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

init: null # a run whose backbone this one starts from
save_every: 1 # epochs between two saves of last.ckpt

wandb:
  log_model: false # keep best.ckpt as an artifact

backbone:
  weights: null # a plain state dict

# The episodes of validation classes that choose best.ckpt.
validation:
  ways: ${ways} # or "all"
  shots: ${shots}
  queries: ${queries}
  episodes: 500
  noise: null # by default 0 for a backbone, and as in training for a tester

trainer:
  max_epochs: 2
  log_every_n_steps: 20

hydra:
  job:
    name: train
