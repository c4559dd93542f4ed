"""Spatial-median prototypes (Liang et al., CVPR 2022)."""

from rnnp.defaults import MAX_ITERATIONS
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count, require_positive
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.nnp import nearest_prototype
from rnnp.testers.scale import spread


class SpatialMedian(HeadTester):
    """Starts at the class means, and re-weighs the supports by `1 / hypot(distance, smoothing)`.

    `smoothing` is in units of the supports' typical distance from their class mean.
    """

    def __init__(self, iterations: int = 5, smoothing: float = 0.05) -> None:
        super().__init__()
        require_count("tester.iterations", iterations, 0, MAX_ITERATIONS)
        require_positive("tester.smoothing", smoothing)
        self.iterations, self.smoothing = iterations, smoothing

    def fit_head(self, task: Task) -> Head:
        scale = spread(task)
        medians = weighted_means(task.support, task.labels)
        for _ in range(self.iterations):
            distances = squared_distances(task.support, medians) / scale
            weights = task.labels * (distances + self.smoothing**2).rsqrt()
            medians = weighted_means(task.support, weights)
        return nearest_prototype(task, medians)
