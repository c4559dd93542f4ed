"""RNNP (Mazumder, Singh and Namboodiri, WACV 2021)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.defaults import MAX_COMPARED, MAX_ITERATIONS
from rnnp.episode import Adapter, Head, Prediction, Task, Tester, identity
from rnnp.errors import InputError, is_number, require_count, require_flag, require_share
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.assignment import Assignment, Soft
from rnnp.testers.hybrids import Hybrids
from rnnp.testers.mixture import Mixture
from rnnp.testers.rnnp.feat import AdaptedProducts, Projector, suits_products
from rnnp.testers.rnnp.spaces import ExplicitCentres, Frame, InnerProducts, Means, Space
from rnnp.testers.scale import clustering_scale

AUTO_TEMPERATURE = 0.15  # A multiple of `clustering_scale`, chosen on validation classes.
EMPTY = 1e-20  # A cluster with less weight than this keeps its last mean.
LARGEST_ARRAY = 2**24  # Queries are clustered in turns, to keep an episode's arrays this small.
MOST_MOVED = 20  # In a test, a query moves only this many centres: those around its nearest.

SpaceOf = Callable[[Tensor], Space]  # A function that builds the space for some queries.


class Prepared(NamedTuple):
    """The parts of a clustering that depend only on the supports, so all queries share them."""

    task: Task
    unit: Tensor  # The square root of the temperature.
    mixture: Mixture
    space_of: SpaceOf

    @classmethod
    def of(cls, task: Task, unit: Tensor, mixture: Mixture) -> Self:
        frame = Frame(weighted_means(task.support, task.present), unit)
        return cls(task, unit, mixture, _quickest_space(mixture.basis, frame, task.adapt))


class RNNP(Tester):
    """Refines the prototypes by k-means over the supports, their hybrids and one query at a time.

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
        prepared = self._prepare(task)
        if task.labels.shape[-1] <= MOST_MOVED or not self.include_query:
            return self._clustered(prepared, task.query, self.include_query)
        answer = self._clustered(prepared, task.query, joins=False)
        pulls = [self._pulls(prepared, episode, own) for episode, own in enumerate(answer.logits)]
        return Prediction(answer.logits + torch.stack(pulls), answer.support_logits)

    def fit_head(self, task: Task) -> Head:
        """Make the hybrids once. Each query still needs a clustering of its own.

        Those clusterings move every centre, because the shortcut `_pulls` can't be exported.
        """
        prepared = self._prepare(task)
        support_logits = self._clustered(prepared, task.query[:, :0], joins=False).support_logits
        return Head(partial(self._logits, prepared), support_logits)

    def trajectory(self, task: Task) -> Tensor:
        """Trace the means of the clustering that has no query, for the paper's Figure 1.

        They are [episodes, iterations + 1, ways, dim], and have not passed through the adapter.
        """
        prepared = self._prepare(task)
        steps = self._cluster(prepared, prepared.space_of(task.query[:, :0]), joins=False)
        return torch.stack([own.on_basis[..., -1].mT @ prepared.mixture.basis for own in steps], 1)

    def _prepare(self, task: Task) -> Prepared:
        """Make the hybrids, and choose the temperature."""
        if self.temperature == "auto":
            unit = (AUTO_TEMPERATURE * clustering_scale(task)).sqrt()
        else:
            unit = task.support.new_full((len(task.support), 1, 1), self.temperature**0.5)
        return Prepared.of(task, unit, self.hybrids(task, self.alpha, self.beta))

    def _logits(self, prepared: Prepared, query: Tensor) -> Tensor:
        return self._clustered(prepared, query, self.include_query).logits

    def _pulls(self, prepared: Prepared, episode: int, logits: Tensor) -> Tensor:
        """Return how much each query would raise its `logits`, [queries, ways], by joining in.

        Clustering every class again for each query costs the cube of their number. So this
        clusters only the classes around the query's nearest centre, with it and without it.
        """
        task, pulls, nearest = prepared.task, torch.zeros_like(logits), logits.argmax(-1)
        support, labels, query = task.support[episode], task.labels[episode], task.query[episode]
        # Hybrids of images would be embedded again for each centre, so mix their features instead.
        hybrids = Hybrids() if self.needs_pixels else self.hybrids
        means = weighted_means(support, labels)
        distances = squared_distances(means, means).masked_fill(~labels.any(0), torch.inf)
        around = distances.topk(MOST_MOVED, largest=False).indices
        for way in nearest.unique():
            asked, near = (nearest == way).nonzero(), labels[:, around[way]]
            rows = near.any(-1)
            part = Task(support[None, rows], near[None, rows], query[asked.T], task.adapt)
            local = Prepared.of(
                part, prepared.unit[[episode]], hybrids(part, self.alpha, self.beta)
            )
            joined, apart = (self._clustered(local, part.query, joins) for joins in (True, False))
            pulls[asked, around[way]] = (joined.logits - apart.logits)[0]
        return pulls

    def _clustered(self, prepared: Prepared, query: Tensor, joins: bool) -> Prediction:
        """Cluster, with each query if it `joins`. The logits are minus the squared distances."""
        _, supports, ways = prepared.task.labels.shape
        per_query = ways * max(prepared.mixture.points, query.shape[-1]) if joins else supports
        at_once, logits = max(1, LARGEST_ARRAY // per_query), []
        for turn in query.split(at_once, 1) if query.shape[1] > at_once else [query]:
            space = prepared.space_of(turn)
            *_, means = self._cluster(prepared, space, joins)
            of_basis, of_query = space.closeness(means)
            logits.append(of_query[:, 0, :, : turn.shape[1]].mT - space.query_norms.unsqueeze(-1))
        support_logits = of_basis[..., -1] - space.basis_norms.unsqueeze(-1)
        return Prediction(torch.cat(logits, 1), support_logits[:, :supports])

    def _cluster(self, prepared: Prepared, space: Space, joins: bool) -> Iterator[Means]:
        """Yield the class means, and then the clusters' means after each iteration."""
        labels, mixture = prepared.task.labels, prepared.mixture
        extra_vectors = mixture.basis.shape[1] - labels.shape[1]
        labels = pad(labels, (0, 0, 0, extra_vectors)).unsqueeze(-1)
        everyone = labels.sum(2, keepdim=True)
        means = _normalise(Means(labels), last=Means(everyone / everyone.sum(1, keepdim=True)))
        yield means
        for _ in range(self.iterations):
            closeness = space.closeness(means)
            on_basis = mixture.assign(self.assignment, closeness.of_basis, labels)
            on_query = None
            if joins:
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
