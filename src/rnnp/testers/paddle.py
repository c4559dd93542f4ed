"""PADDLE: soft k-means over the queries, which prefers answers that use few classes."""

from torch import cat

from rnnp.defaults import MAX_COMPARED, MAX_STEPS
from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import require_count, require_non_negative, require_positive
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.scale import clustering_scale

SMALLEST_SHARE = 1e-6


class Paddle(Tester):
    """Clusters all the queries together, around the class means (Martin et al., NeurIPS 2022).

    The centres `w` start at the class means, and each iteration makes three updates:

        u_ik = softmax_k(-|z_i - w_k|^2 / T + penalty * v_k)    each query's soft class
        v_k = log(mean_i u_ik)                                  each class's share of the queries
        w_k = the mean of class k's supports and of the queries, weighted by u_ik

    Args:
        temperature: `T`, as a multiple of `clustering_scale`. The paper's `T` is 2, which
            suits only one scale of features.
        penalty: The paper's lambda divided by the number of queries. At 0 this is soft k-means.
        iterations: How often the three updates are made.
    """

    most_examples = MAX_COMPARED  # It is fitted again for each query.
    transductive = True

    def __init__(self, temperature: float = 0.1, penalty: float = 1.0, iterations: int = 5) -> None:
        super().__init__()
        require_positive("tester.temperature", temperature)
        require_non_negative("tester.penalty", penalty)
        require_count("tester.iterations", iterations, maximum=MAX_STEPS)
        self.temperature, self.penalty, self.iterations = temperature, penalty, iterations

    def forward(self, task: Task) -> Prediction:
        points = cat([task.support, task.query], 1)
        temperature = self.temperature * clustering_scale(task)
        centres = weighted_means(task.support, task.labels)
        log_shares = task.labels.new_zeros(())
        for _ in range(self.iterations):
            logits = (
                self.penalty * log_shares - squared_distances(task.query, centres) / temperature
            )
            # Transposed, because a softmax over a short last axis is slow on a CPU.
            chances = logits.mT.softmax(1).mT
            log_shares = (chances.mean(1, keepdim=True) + SMALLEST_SHARE).log()
            centres = weighted_means(points, cat([task.labels, chances], 1))
        return Prediction(logits, -squared_distances(task.support, centres) / temperature)
