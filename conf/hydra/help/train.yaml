defaults: [usage, _self_]

footer: |-
  rnnp train model=feat
  rnnp train experiment=bundled_pretrain data.path=mini-imagenet/
  rnnp train resume=outputs/train/2026-01-31_09-00-00
