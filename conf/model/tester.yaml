# Meta-trains the tester that tester=NAME chooses.
name: tester
_target_: rnnp.models.meta_learner.MetaLearner
noises: [0.2, 0.4] # The batches take these rates in turn, unless `noise` gives one.
corruptions: null # Rates such as {flip: [0, 0.4], ...} replace `noises` and `corruption`.
images_per_class: null # By default, every image is embedded.
batch_size: 16 # A batch has so many episodes.
optimizer:
  name: adamw
  rate: 5e-4
  weight_decay: 0.01
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
