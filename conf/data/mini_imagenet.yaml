name: mini_imagenet
path: null
download: false
