family: resnet12
_target_: rnnp.nets.resnet12.resnet12
image_size: null # by default the checkpoint's; else 84, or 24 for glyphs
channels: null # rgb or bgr; by default the checkpoint's, else rgb
