name: median
_target_: rnnp.testers.SpatialMedian
iterations: 5
smoothing: 0.05
