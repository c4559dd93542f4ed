family: timm
_target_: rnnp.nets.timm_backbone.timm_backbone
name: null # Name a timm model, such as resnet18.a1_in1k.
image_size: null # By default it is the model's own.
crop_mode: null # Give center, squash or border. By default it is the model's own.
pretrained: true
