name: cub_feat
_target_: rnnp.data.sources.benchmark_copy.BenchmarkCopy
path: null # Name the folder with FEAT's cropped photos and its tables: see docs/data.md.
