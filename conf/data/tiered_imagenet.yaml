name: tiered_imagenet
_target_: rnnp.data.sources.benchmark_copy.BenchmarkCopy
path: null # Name a copy, in any layout that docs/data.md lists.
download: false # true downloads it, to data.path or else to the cache.
zenodo: https://zenodo.org # A mirror of Zenodo serves too.
