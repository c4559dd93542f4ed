name: sieve
# Checkpoints, or timm models. DINOv2 is left out on purpose: it shows whether Sieve transfers.
backbones:
  - bundled
  - { name: resnet18.a1_in1k, image_size: 84 }
  - { name: mobilenetv3_large_100.ra_in1k, image_size: 84 }
  - { name: vit_small_patch16_224.augreg_in21k_ft_in1k, image_size: 96 }
images_per_class: 120
rounds: 6
width: 40
batch_size: 32 # in 5-way 5-shot episodes; larger ones come fewer at a time
support_weight: 0.5
optimizer:
  name: adamw
  rate: 3e-3
  weight_decay: 0.01
  schedule: one_cycle
  drop_at: []
  drop_by: 0.5
