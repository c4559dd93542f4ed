"""RNNP (Mazumder, Singh and Namboodiri, WACV 2021)."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.defaults import MAX_ITERATIONS
from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import InputError, is_number, require_count, require_flag, require_share
from rnnp.nets.prototypes import TINY, squared_norms, weighted_means
from rnnp.testers.assignment import Assignment, Soft
from rnnp.testers.hybrids import Hybrids
from rnnp.testers.mixture import Mixture
from rnnp.testers.rnnp.spaces import Means, Space
from rnnp.testers.scale import spread

AUTO_TEMPERATURE = 0.15  # Times the supports' spread. Chosen on validation classes.
EMPTY = 1e-20  # A cluster with less weight than this keeps its last mean.
LARGEST_ARRAY = 2**24  # Per episode. More queries than fit are clustered in turns.


class RNNP(Tester):
    """Refine the prototypes by k-means over the supports, their hybrids and one query at a time.

    Args:
        alpha: A support's share in each of its hybrids (Eq. 3).
        beta: Hybrids per support. None makes one with every classmate.
        iterations: Rounds of assigning the points and recomputing the centres.
        temperature: Divides the squared distances. "auto" scales with the features.
        include_query: Whether each query joins its own clustering.
        hybrids: The part that makes the unlabelled points.
        assignment: The part that shares points out among the centres.
    """

    def __init__(
        self,
        alpha: float = 0.8,
        beta: int | None = None,
        iterations: int = 3,
        temperature: float | Literal["auto"] = "auto",
        include_query: bool = True,
        hybrids: Hybrids = Hybrids(),
        assignment: Assignment = Soft(),
    ) -> None:
        super().__init__()
        require_share("tester.alpha", alpha)
        if beta is not None:
            require_count("tester.beta", beta, 0)
        require_count("tester.iterations", iterations, 0, MAX_ITERATIONS)
        require_flag("tester.include_query", include_query)
        if temperature != "auto" and not (is_number(temperature) and temperature > 0):
            raise InputError(
                f"tester.temperature={temperature} is invalid: use auto or a number above 0."
            )
        self.alpha, self.beta, self.iterations = alpha, beta, iterations
        self.temperature, self.include_query = temperature, include_query
        self.hybrids, self.assignment = hybrids, assignment

    @property
    def needs_pixels(self) -> bool:
        return self.hybrids.needs_pixels

    def check(self, ways: int, shots: int) -> None:
        if self.beta is not None and self.beta > shots - 1:
            raise InputError(
                f"tester.beta={self.beta} is above the {shots - 1} classmates that a support has "
                f"with shots={shots}: use {shots - 1} or less, or null for all."
            )

    def forward(self, task: Task) -> Prediction:
        mixture = self.hybrids(task, self.alpha, self.beta)
        per_query = task.labels.shape[-1] * max(mixture.points, task.query.shape[-1])
        turns = task.query.split(max(1, LARGEST_ARRAY // per_query), 1)
        origin, unit = self._frame(task)
        kind = Space.fastest(mixture.basis, task.adapt)

        logits = []
        for query in turns:
            space = kind(mixture.basis, torch.cat([origin, query], 1), origin, unit, task.adapt)
            *_, means = self._cluster(task, mixture, space)
            of_basis, of_query = space.closeness(means)
            logits.append((of_query - space.query_norms)[:, 0, :, 1 : 1 + query.shape[1]].mT)
        supports = task.support.shape[1]
        lengths = squared_norms(space.basis[:, :supports]).unsqueeze(-1)
        return Prediction(torch.cat(logits, 1), of_basis[:, :supports, :, 0] - lengths)

    def trajectory(self, task: Task) -> Tensor:
        """[episodes, iterations + 1, ways, dim]: the unadapted means, with no query (Figure 1)."""
        mixture = self.hybrids(task, self.alpha, self.beta)
        kind = Space.fastest(mixture.basis, task.adapt)
        space = kind(mixture.basis, task.query[:, :1], *self._frame(task), task.adapt)
        steps = self._cluster(task, mixture, space)
        return torch.stack([means.on_basis[..., 0].mT @ mixture.basis for means in steps], 1)

    def _frame(self, task: Task) -> tuple[Tensor, Tensor]:
        """The origin and the unit of length in which the temperature is 1."""
        origin = weighted_means(task.support, task.present)
        if self.temperature == "auto":
            return origin, (AUTO_TEMPERATURE * spread(task)).sqrt()
        return origin, origin.new_full((1, 1, 1), self.temperature**0.5)

    def _cluster(self, task: Task, mixture: Mixture, space: Space) -> Iterator[Means]:
        """Yield the class means (Eq. 2), then the clusters' means after each iteration.

        The space's first query has no weight, so its clusters are those of the supports alone.
        """
        extra_vectors = mixture.basis.shape[1] - task.labels.shape[1]
        labels = pad(task.labels, (0, 0, 0, extra_vectors)).unsqueeze(-1)
        means = Means(labels / labels.sum(1, keepdim=True).clamp_min(TINY))
        yield means
        for _ in range(self.iterations):
            closeness = space.closeness(means)
            on_basis = mixture.assign(self.assignment, closeness.of_basis, labels)
            on_query = None
            if self.include_query:
                on_query = self.assignment(closeness.of_query, torch.zeros_like(closeness.of_query))
                on_query = pad(on_query[..., 1:], (1, 0))
            means = _normalise(Means(on_basis, on_query), last=means)
            yield means


def _normalise(weights: Means, last: Means) -> Means:
    on_basis, on_query = weights
    total = on_basis.sum(1, keepdim=True)
    if on_query is not None:
        total = total + on_query
    emptied = total < EMPTY
    if emptied.any():
        total = total.masked_fill(emptied, 1)
        on_basis = torch.where(emptied, last.on_basis, on_basis)
        if on_query is not None and last.on_query is not None:
            on_query = torch.where(emptied, last.on_query, on_query)
    return Means(on_basis / total, None if on_query is None else on_query / total)
