family: siglip2
_target_: rnnp.nets.siglip.siglip2
image_size: null # By default it is 224.
pretrained: true
