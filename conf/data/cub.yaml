name: cub
_target_: rnnp.data.sources.benchmark_copy.BenchmarkCopy
path: null # Name the folder of CUB_200_2011, in any layout that docs/data.md lists.
download: false # true downloads CUB_200_2011, to data.path or else to the cache.
