"""RoNFA (Xiang, Xing and Jin, 2025), which clusters the supports to find the prototypes."""

from rnnp.defaults import MAX_ITERATIONS
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count, require_flag, require_positive
from rnnp.nets.prototypes import squared_distances
from rnnp.testers.nnp import nearest_prototype
from rnnp.testers.scale import clustering_scale


class RoNFA(HeadTester):
    """Soft k-means over the supports, from the class means, gives each class a representative.

    The paper then resizes a receptive field around each representative, until a query falls in
    just one. All fields have one shape and size, so we simply take the nearest representative.

    Args:
        iterations: How many rounds of k-means to run.
        temperature: Divides the squared distances, in units of `clustering_scale`.
        own_label: Whether a representative averages only the supports that carry its label, by
            their share in its cluster. Otherwise it is the cluster's centre.
    """

    def __init__(
        self, iterations: int = 2, temperature: float = 0.2, own_label: bool = False
    ) -> None:
        super().__init__()
        require_count("tester.iterations", iterations, 1, MAX_ITERATIONS)
        require_positive("tester.temperature", temperature)
        require_flag("tester.own_label", own_label)
        self.iterations, self.temperature, self.own_label = iterations, temperature, own_label

    def fit_head(self, task: Task) -> Head:
        temperature, log_shares = self.temperature * clustering_scale(task), task.labels.log()
        for _ in range(self.iterations):
            centres = log_shares.softmax(1).mT @ task.support
            closeness = -squared_distances(task.support, centres) / temperature
            log_shares = closeness.log_softmax(-1) + task.present.log()
        if self.own_label:
            log_shares = log_shares + task.labels.log()
        # The shares are kept as logarithms, so a cluster that is nearly empty still has a mean.
        return nearest_prototype(task, log_shares.softmax(1).mT @ task.support)
