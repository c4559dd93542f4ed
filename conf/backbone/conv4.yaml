family: conv4
_target_: rnnp.nets.conv4.conv4
image_size: null # By default it is the checkpoint's. With none, it is 84, or 24 for glyphs.
channels: null # Give rgb or bgr. By default it is the checkpoint's, or else rgb.
