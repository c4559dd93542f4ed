name: sieve
_target_: rnnp.models.sieve.SieveLearner
# These checkpoints or timm models embed the images. data=features needs none.
# ResNet-12 is left out on purpose, so that it shows how Sieve does on an unseen backbone.
backbones:
  - bundled
  - { name: vit_small_patch14_dinov2.lvd142m, image_size: 84 }
  - { name: resnet18.a1_in1k, image_size: 84 }
  - { name: mobilenetv3_large_100.ra_in1k, image_size: 84 }
  - { name: vit_small_patch16_224.augreg_in21k_ft_in1k, image_size: 96 }
images_per_class: 160
crowd: null # Name a feature file with people's labels in given_labels, or their mistakes are simulated.
others: [] # Training also draws on these feature files of other data, such as texts.
weights: null # Name a Sieve to start from: bundled, or a run.
rounds: 6
width: 40
batch_size: 32 # A batch has so many 5-way 5-shot episodes, or fewer larger ones.
support_weight: 0.5
optimizer:
  name: soap
  rate: 3e-3
  weight_decay: 0.01
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
