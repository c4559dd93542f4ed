name: fc100
_target_: rnnp.data.sources.benchmark_copy.BenchmarkCopy
path: null # Name the folder of CIFAR-100, in any layout that docs/data.md lists.
download: false # true downloads CIFAR-100, to data.path or else to the cache.
