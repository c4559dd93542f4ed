"""RNNP (Mazumder, Singh and Namboodiri, WACV 2021)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.defaults import MAX_COMPARED, MAX_ITERATIONS
from rnnp.episode import Adapter, Head, Prediction, Task, Tester, identity
from rnnp.errors import InputError, is_number, require_count, require_flag, require_share
from rnnp.nets.prototypes import weighted_means
from rnnp.testers.assignment import Assignment, Soft
from rnnp.testers.hybrids import Hybrids
from rnnp.testers.mixture import Mixture
from rnnp.testers.rnnp.feat import AdaptedProducts, Projector, suits_products
from rnnp.testers.rnnp.spaces import ExplicitCentres, Frame, InnerProducts, Means, Space
from rnnp.testers.scale import spread

AUTO_TEMPERATURE = 0.15  # A multiple of the supports' spread, chosen on validation classes.
EMPTY = 1e-20  # A cluster with less weight than this keeps its last mean.
LARGEST_ARRAY = 2**24  # In numbers per episode. Queries are clustered in turns to stay below it.

SpaceOf = Callable[[Tensor], Space]  # Builds the space for some queries.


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

    most_examples = MAX_COMPARED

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
        return self._answer(*self._prepare(task), task.query)

    def fit_head(self, task: Task) -> Head:
        """Make the hybrids once. Each query still needs a clustering of its own."""
        prepared = self._prepare(task)
        support_logits = self._answer(*prepared, task.query[:, :0]).support_logits
        return Head(partial(self._logits, *prepared), support_logits)

    def trajectory(self, task: Task) -> Tensor:
        """Trace the means of the clustering that has no query, for the paper's Figure 1.

        They are [episodes, iterations + 1, ways, dim], and have not passed through the adapter.
        """
        labels, mixture, space_of = self._prepare(task)
        steps = self._cluster(labels, mixture, space_of(task.query[:, :0]))
        return torch.stack([means.on_basis[..., -1].mT @ mixture.basis for means in steps], 1)

    def _prepare(self, task: Task) -> tuple[Tensor, Mixture, SpaceOf]:
        """Do the work that needs no query: make the hybrids, and choose the temperature."""
        mixture = self.hybrids(task, self.alpha, self.beta)
        origin = weighted_means(task.support, task.present)
        if self.temperature == "auto":
            unit = (AUTO_TEMPERATURE * spread(task)).sqrt()
        else:
            unit = origin.new_full((1, 1, 1), self.temperature**0.5)
        return task.labels, mixture, _quickest_space(mixture.basis, Frame(origin, unit), task.adapt)

    def _logits(self, labels: Tensor, mixture: Mixture, space_of: SpaceOf, query: Tensor) -> Tensor:
        return self._answer(labels, mixture, space_of, query).logits

    def _answer(
        self, labels: Tensor, mixture: Mixture, space_of: SpaceOf, query: Tensor
    ) -> Prediction:
        """Cluster, and return minus the squared distances to the last centres as logits."""
        _, supports, ways = labels.shape
        at_once = max(1, LARGEST_ARRAY // (ways * max(mixture.points, query.shape[-1])))
        logits = []
        for turn in query.split(at_once, 1) if query.shape[1] > at_once else [query]:
            space = space_of(turn)
            *_, means = self._cluster(labels, mixture, space)
            of_basis, of_query = space.closeness(means)
            logits.append(of_query[:, 0, :, : turn.shape[1]].mT - space.query_norms.unsqueeze(-1))
        support_logits = of_basis[..., -1] - space.basis_norms.unsqueeze(-1)
        return Prediction(torch.cat(logits, 1), support_logits[:, :supports])

    def _cluster(self, labels: Tensor, mixture: Mixture, space: Space) -> Iterator[Means]:
        """Yield the class means (Eq. 2), then the clusters' means after each iteration."""
        extra_vectors = mixture.basis.shape[1] - labels.shape[1]
        labels = pad(labels, (0, 0, 0, extra_vectors)).unsqueeze(-1)
        everyone = labels.sum(2, keepdim=True)
        means = _normalise(Means(labels), last=Means(everyone / everyone.sum(1, keepdim=True)))
        yield means
        for _ in range(self.iterations):
            closeness = space.closeness(means)
            on_basis = mixture.assign(self.assignment, closeness.of_basis, labels)
            on_query = None
            if self.include_query:
                on_query = self.assignment(closeness.of_query, torch.zeros_like(closeness.of_query))
                on_query = pad(on_query[..., :-1], (0, 1))  # The last column has no query.
            means = _normalise(Means(on_basis, on_query), last=means)
            yield means


def _quickest_space(basis: Tensor, frame: Frame, adapt: Adapter) -> SpaceOf:
    """Choose how to measure distances. All three ways give the same answers, up to rounding."""
    _, vectors, dim = basis.shape
    if adapt is identity and vectors <= dim:
        return partial(InnerProducts, basis, frame=frame)
    if suits_products(vectors, dim) and (projector := Projector.of(adapt)):
        return partial(AdaptedProducts, basis, frame=frame, projector=projector)
    return partial(ExplicitCentres, basis, frame=frame, adapt=adapt)


def _normalise(weights: Means, last: Means) -> Means:
    """Make each cluster's weights sum to 1. A cluster with no weight keeps its `last` mean."""
    on_basis, on_query = weights
    total = on_basis.sum(1, keepdim=True)
    if on_query is not None:
        total = total + on_query
    kept = (total < EMPTY).to(total)
    scale = (1 - kept) / (total + kept)
    on_basis = (on_basis * scale).addcmul_(last.on_basis, kept)
    if on_query is not None:
        on_query = on_query * scale
        if last.on_query is not None:
            on_query = on_query.addcmul_(last.on_query, kept)
    return Means(on_basis, on_query)
