# Training and testing share these keys. docs/reference.md describes them all.
ways: 5
shots: 5
queries: 15 # An episode has so many for each class.
episodes: 1000 # In training, so many make one epoch.
seed: 0
noise: 0 # This share of the support labels is wrong.

grids: [] # An experiment lists its sweeps here.
resume: null # Name the folder of a run or a sweep to continue it.
workers: auto # So many processes prepare batches. auto chooses by the device.
embedding_batch: auto # Outside training steps, the backbone takes so many images at once.

# This takes any argument of Lightning's Trainer, as in trainer.gradient_clip_val=1.
trainer:
  accelerator: auto
  devices: 1
  precision: 32-true

wandb:
  mode: offline # Give offline, online or disabled.
  project: rnnp
  entity: null
  group: null # By default it is the name of the run's or the sweep's folder.
  tags: []

hydra:
  run:
    dir: outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S}
  job:
    chdir: false
