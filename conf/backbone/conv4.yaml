family: conv4
_target_: rnnp.nets.conv4.conv4
image_size: null # by default the checkpoint's; else 84, or 24 for glyphs
channels: null # rgb or bgr; by default the checkpoint's, else rgb
