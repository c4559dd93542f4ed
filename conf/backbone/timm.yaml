family: timm
_target_: rnnp.nets.timm_backbone.timm_backbone
name: null # such as resnet18.a1_in1k
image_size: null # by default the model's own
crop_mode: null # center, squash or border; by default the model's own
pretrained: true
