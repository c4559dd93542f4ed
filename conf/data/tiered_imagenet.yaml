name: tiered_imagenet
path: null # a copy in any layout that docs/data.md lists
download: false # fetch it, to data.path or else to the cache
zenodo: https://zenodo.org # or a mirror
