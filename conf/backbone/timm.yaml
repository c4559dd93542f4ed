family: timm
name: null # such as resnet18.a1_in1k
image_size: null # by default the model's own
pretrained: true
