"""The mix's episodes with an unlabelled pile beside them, on which the pile's network trains."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from rnnp.data.mix.batches import NoisyMix
from rnnp.data.mix.distortions import distorted
from rnnp.data.mix.labelling import Drawn
from rnnp.data.mix.pool import Pool
from rnnp.data.mix.shapes import choose, draw_shape, log_uniform
from rnnp.episode import as_labels
from rnnp.nets.prototypes import squared_distances, weighted_means

FAMILIES = {"standard": 0.2, "any": 0.33, "human": 0.14, "one_shot": 0.21, "large": 0.12}
MOST_WAYS, MOST_SHOTS = 50, 16  # Outside the `large` family.
ROWS_PER_BATCH, QUERIES = 1000, 80
# In these shares of their families, the pile is a benchmark's queries, which hold no strangers.
BENCHMARK_SHARE = {"standard": 0.7, "one_shot": 0.2}
WAYS_PER_PILE = 16  # A pile gets its drawn size once for every so many classes.
PILE_SIZES, BENCHMARK_QUERIES = (15, 600), 75
# The classes' shares of a pile are even, or fall in a row by up to 50 to 1, or are random,
# or one class is up to 200 times each of the others.
MIXES = {"even": 0.26, "falling": 0.22, "random": 0.22, "dominant": 0.3}
BENCHMARK_MIXES = {"even": 0.55, "random": 0.45}
MOST_FALL, CONCENTRATIONS, DOMINANCE = 50, (0.3, 3), (8, 200)
# The share of a pile that is of none of the classes is drawn from these.
STRANGERS = (0, 0, 0, 0, 0, 0, 0.1, 0.2, 0.25, 0.3, 0.5, 0.8, 0.8, 0.98)
FOREIGN_SHARE = 0.06  # In so many episodes, the pile is nothing like the supports.
# A person has answered for some rows: the least sure, or the surest, as on a labelling page.
ANSWERS, ANSWER_COUNTS = {"none": 0.6, "hard": 0.25, "typical": 0.15}, (4, 80)
NAMED_SHARE, NAME_ERRORS = 0.35, (0.3, 3)  # Episodes with descriptions, and how far they stray.


class PileBatch(NamedTuple):
    support: Tensor
    labels: Tensor
    checked: Tensor
    truth: Tensor
    query: Tensor
    target: Tensor
    pile: Tensor
    pile_truth: Tensor  # [episodes, pile]; -1 is none of the classes.
    descriptions: Tensor | None
    only_members: bool  # Whether the network is told that the pile has no strangers.
    is_evened: bool


class PileMix(NoisyMix):
    """Batches of a few noisy episodes of one shape, each with a pile."""

    def __getitem__(self, number: int) -> PileBatch:  # type: ignore[override]
        rng = np.random.default_rng([self.seed, number])
        family = choose(rng, FAMILIES)
        limits = (self.most_ways, self.most_shots) if family == "large" else self._small_limits
        shape = draw_shape(rng, family, *limits)
        is_benchmark = rng.random() < BENCHMARK_SHARE.get(family, 0)
        size = BENCHMARK_QUERIES if is_benchmark else log_uniform(rng, *PILE_SIZES)
        size = min(size * -(-shape.ways // WAYS_PER_PILE), ROWS_PER_BATCH)
        episodes = max(1, ROWS_PER_BATCH // (size + shape.sizes.sum()))
        pool, drawn = self._drawn(rng, shape, episodes, QUERIES)
        ways = int(drawn.target.max()) + 1

        kind = "none" if is_benchmark else choose(rng, ANSWERS)
        strangers = 0 if is_benchmark else rng.choice(STRANGERS)
        answers = 0 if kind == "none" else min(log_uniform(rng, *ANSWER_COUNTS), size)
        mix = choose(rng, BENCHMARK_MIXES if is_benchmark else MIXES)
        rows, pile_truth = _piles(rng, pool, drawn, size + answers, mix, strangers)
        points = distorted(rng, pool, shape, drawn, rows)
        counts = [each.shape[1] for each in (drawn.support, drawn.query, rows)]
        support, query, pile = points.split(counts, 1)
        given, truth, target = map(torch.from_numpy, (drawn.given, drawn.truth, drawn.target))
        checked = (given == truth) & bool(answers and rng.random() < 0.5)

        if answers := min(answers, int((pile_truth >= 0).sum(1).min()) // 2):
            order = _in_order_of_asking(kind, support, one_hot(given, ways), pile, pile_truth)
            pile, pile_truth = pile.take_along_dim(order[..., None], 1), pile_truth.gather(1, order)
            support = torch.cat([support, pile[:, :answers]], 1)
            answered = pile_truth[:, :answers]
            given, truth = (torch.cat([each, answered], 1) for each in (given, truth))
            checked = torch.cat([checked, answered >= 0], 1)
            pile, pile_truth = pile[:, answers:], pile_truth[:, answers:]
        if not is_benchmark and rng.random() < FOREIGN_SHARE:
            pile, pile_truth = pile.flip(-1), torch.full_like(pile_truth, -1)

        is_named = not is_benchmark and rng.random() < NAMED_SHARE
        names = None
        if is_named:  # Half of the queries make the descriptions, and are not asked about.
            half = target.shape[1] // ways // 2 * ways
            names = _descriptions(rng, query[:, :half], as_labels(target[:, :half], ways))
            query, target = query[:, half:], target[:, half:]
        labels, is_evened = one_hot(given, ways).float(), self._is_evened(rng, shape)
        labelled = support, labels, checked, truth, query, target
        return PileBatch(*labelled, pile, pile_truth, names, is_benchmark, is_evened)

    @property
    def _small_limits(self) -> tuple[int, int]:
        return min(self.most_ways, MOST_WAYS), min(self.most_shots, MOST_SHOTS)


def _piles(
    rng: np.random.Generator, pool: Pool, drawn: Drawn, size: int, mix: str, strangers: float
) -> tuple[np.ndarray, Tensor]:
    """Draw each episode's pile from the rows that it doesn't use, and return it with its truth."""
    ways = drawn.target.max() + 1
    keys, truths = [], []
    for support, query, target in zip(drawn.support, drawn.query, drawn.target, strict=True):
        number = np.full(len(pool.means), -1)
        number[pool.labels[query]] = target
        shares = np.ones(ways)
        if mix == "falling":
            shares = rng.permutation(np.geomspace(1, rng.uniform(1, MOST_FALL), ways))
        elif mix == "random":
            shares = rng.dirichlet(np.full(ways, rng.uniform(*CONCENTRATIONS)))
        elif mix == "dominant":
            shares[rng.integers(ways)] = log_uniform(rng, *DOMINANCE)
        truth, others = number[pool.labels], np.flatnonzero(number < 0)
        shares *= (1 - strangers) / shares.sum()
        weights = shares[truth] / np.bincount(truth + 1)[truth + 1]
        # Strangers come from a few classes, so that they form clusters of their own.
        others = rng.permutation(others)[: log_uniform(rng, 1, max(len(others), 1))]
        is_stranger = np.isin(pool.labels, others)
        weights = np.where(truth >= 0, weights, strangers * is_stranger / max(is_stranger.sum(), 1))
        weights[support], weights[query] = 0, 0
        with np.errstate(divide="ignore"):
            keys.append(np.log(weights) + rng.gumbel(size=len(weights)))
        truths.append(truth)
    size = max(1, min(size, np.isfinite(keys).sum(1).min() * 3 // 4))
    rows = np.argpartition(np.negative(keys), size)[:, :size]
    return rows, torch.from_numpy(np.take_along_axis(np.array(truths), rows, 1))


def _in_order_of_asking(
    kind: str, support: Tensor, labels: Tensor, pile: Tensor, truth: Tensor
) -> Tensor:
    """Sort a pile's members by their lead for one class mean over the next. Strangers come last."""
    distances = squared_distances(pile, weighted_means(support, labels.float()))
    (nearest, second), classes = (each.unbind(-1) for each in distances.topk(2, largest=False))
    key = second - nearest
    if kind == "typical":
        key = -key * (classes[0] == truth)
    return key.masked_fill(truth < 0, torch.inf).argsort()


def _descriptions(rng: np.random.Generator, points: Tensor, labels: Tensor) -> Tensor:
    """Imitate the features of the classes' names: each class's mean, blurred with other points."""
    points = normalize(points, dim=-1)
    points = points - points.mean(1, keepdim=True)
    means = normalize(weighted_means(points, labels.float()), dim=-1)
    blend = torch.from_numpy(rng.normal(size=labels.mT.shape)).float()
    return means + rng.uniform(*NAME_ERRORS) * normalize(blend @ points, dim=-1)
