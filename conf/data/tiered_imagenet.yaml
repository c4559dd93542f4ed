name: tiered_imagenet
_target_: rnnp.data.sources.benchmark_copy.BenchmarkCopy
path: null # a copy in any layout that docs/data.md lists
download: false # fetch it, to data.path or else to the cache
zenodo: https://zenodo.org # or a mirror
