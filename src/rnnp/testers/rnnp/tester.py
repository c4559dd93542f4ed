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
MOST_MOVED = 20  # Among many classes, a query moves only so many centres, around its nearest.

Logits = Callable[[Tensor], Tensor]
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
        if self.include_query and _moves_all(task):
            return self._joined(self._prepare(task), task.query)
        head = self.fit_head(task)
        return Prediction(head.logits(task.query), head.support_logits)

    def fit_head(self, task: Task) -> Head:
        """Make the hybrids, and cluster without a query, once for all queries."""
        apart = self._apart(prepared := self._prepare(task))
        if not self.include_query:
            return Head(apart, apart(task.support))
        if _moves_all(task):
            return Head(partial(self._logits, prepared), apart(task.support))
        means, sizes = weighted_means(task.support, task.labels), task.labels.sum(1, keepdim=True)
        distances = squared_distances(means, means).masked_fill(sizes == 0, torch.inf)
        around, shots = distances.topk(MOST_MOVED, largest=False).indices, int(sizes.max())
        return Head(partial(self._pulled, prepared, apart, around, shots), apart(task.support))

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

    def _logits(self, prepared: Prepared, query: Tensor) -> Tensor:  # Old pickles name this method.
        return self._joined(prepared, query).logits

    def _apart(self, prepared: Prepared) -> Logits:
        """Cluster without a query. The logits are minus the squared distances to those centres."""
        *_, means = self._cluster(prepared, prepared.space_of(prepared.task.query[:, :0]), False)
        centres = prepared.task.adapt(means.on_basis[..., -1].mT @ prepared.mixture.basis)
        return lambda points: squared_distances(points, centres) / -prepared.unit.square()

    def _pulled(
        self, prepared: Prepared, apart: Logits, around: Tensor, shots: int, query: Tensor
    ) -> Tensor:
        """Return the logits `apart`, plus how much each query would raise them by joining in.

        Clustering every class again for each query costs the cube of their number. So this
        clusters only the classes `around` the query's nearest centre, with it and without it.
        An export needs fixed shapes, so there a query goes alone, with room for the most `shots`.
        """
        task, logits, is_export = prepared.task, apart(query), torch.compiler.is_compiling()
        # Hybrids of images would be embedded again for each centre, so mix their features instead.
        hybrids = Hybrids() if self.needs_pixels else self.hybrids
        beta = shots - 1 if is_export and self.beta is None else self.beta
        room = min(MOST_MOVED * shots, task.support.shape[1])
        for episode, nearest in enumerate(logits.argmax(-1)):
            support, labels, asking = task.support[episode], task.labels[episode], query[episode]
            for n, way in enumerate(nearest if is_export else nearest.unique()):
                asked = way.new_tensor([[n]]) if is_export else (nearest == way).nonzero()
                near = labels[:, (ways := around[episode][way[None]])[0]]
                rows = near.sum(-1).topk(room).indices if is_export else near.any(-1)
                part = Task(support[None, rows], near[None, rows], asking[asked.T], task.adapt)
                local = Prepared.of(part, prepared.unit[[episode]], hybrids(part, self.alpha, beta))
                pulls = self._joined(local, part.query).logits - self._apart(local)(part.query)
                logits[episode, asked, ways] += pulls[0]
        return logits

    def _joined(self, prepared: Prepared, query: Tensor) -> Prediction:
        """Cluster once with each query. The logits are minus the squared distances."""
        _, supports, ways = prepared.task.labels.shape
        per_query = ways * max(prepared.mixture.points, query.shape[-1])
        at_once, logits = max(1, LARGEST_ARRAY // per_query), []
        for turn in query.split(at_once, 1) if query.shape[1] > at_once else [query]:
            space = prepared.space_of(turn)
            *_, means = self._cluster(prepared, space, joins=True)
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


def _moves_all(task: Task) -> bool:
    """Tell whether a query moves every centre. Moving only the near ones takes two clusterings."""
    return task.labels.shape[-1] <= 2 * MOST_MOVED
