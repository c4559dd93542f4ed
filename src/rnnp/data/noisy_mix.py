"""The wide mix of noisy episodes on which Sieve trains."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from rnnp.data.batches import Batches
from rnnp.data.features import Features
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.episode import Episodes
from rnnp.errors import InputError
from rnnp.nets.prototypes import weighted_means

# How often each kind of noise is drawn. "given" stands for the human-like noise made here.
NOISES = {
    "clean": 5,
    "permute": 2,
    "symmetric": 2,
    "paired": 3,
    "outlier": 2,
    "flip": 3,
    "given": 3,
}
NOISE_RANGE = (0.1, 0.6)
HUMAN_RANGE = (0.05, 0.35)
OUTVOTED_SHARE = 0.15  # Of episodes in which wrong labels may outnumber a class's right ones.
STANDARD_SHARE = 0.35  # Of batches that are 5-way 5-shot; the rest are of any shape.
UNEVEN_SHARE = 0.3
LOOK_ALIKE_SHARE = 0.25  # Of episodes drawn from classes that resemble each other.
DISTORTED_SHARE = 0.6
QUERIES = 40  # Per episode, about.
PARTS = 6  # Several backbones and noises in each batch make the gradient far steadier.
ATTEMPTS = 1000
LARGEST = 50  # Ways and shots.


class NoisyBatch(NamedTuple):
    support: Tensor
    labels: Tensor
    query: Tensor
    truth: Tensor  # [episodes, supports]; -1 is a class outside the episode.
    target: Tensor


class Pool(NamedTuple):
    """One backbone's features, and how its images and classes resemble each class."""

    features: Features
    means: Tensor  # [classes, dim]
    affinity: np.ndarray  # [images, classes], standardised.
    kinship: np.ndarray  # [classes, classes]

    @classmethod
    def of(cls, features: Features) -> "Pool":
        members = one_hot(torch.from_numpy(features.labels).long()).float()
        unit = normalize(features.values, dim=-1)
        unit = normalize(unit - unit.mean(0), dim=-1)
        directions = normalize(weighted_means(unit, members), dim=-1)
        affinity = (unit @ directions.T).numpy()
        means = weighted_means(features.values, members)
        return cls(features, means, affinity / affinity.std(), (directions @ directions.T).numpy())


class NoisyMix(Batches):
    """Each batch has its own shape. `size` counts 5-way 5-shot episodes."""

    def __init__(
        self, features: Sequence[Features], batches: int, size: int, seed: int, distort: bool
    ) -> None:
        self.pools = [Pool.of(each) for each in features]
        self.batches, self.size, self.seed, self.distort = batches, size, seed, distort

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, number: int) -> NoisyBatch:
        rng = np.random.default_rng([self.seed, number])
        for _ in range(ATTEMPTS):
            ways = shots = 5
            if rng.random() > STANDARD_SHARE:
                ways, shots = (_log_uniform(rng, low, LARGEST) for low in (2, 1))
            episodes = max(1, min(self.size, self.size * 125 // (ways * ways * shots)))
            counts = map(len, np.array_split(range(episodes), min(episodes, PARTS)))
            with suppress(InputError):  # Too few classes or images for this shape.
                return _joined([self._part(rng, ways, shots, count) for count in counts])
        raise InputError("The data has too few classes or images to train Sieve: use a larger set.")

    def _part(self, rng: np.random.Generator, ways: int, shots: int, count: int) -> NoisyBatch:
        """Episodes with one backbone and one kind of noise."""
        pool = self.pools[rng.integers(len(self.pools))]
        try:
            episodes = _noisy_episodes(rng, pool, ways, shots, count)
        except InputError:  # That noise is impossible at this shape, or lacks spare images.
            episodes = _noisy_episodes(rng, pool, ways, shots, count)
        labels = one_hot(episodes.given).float()
        if rng.random() < UNEVEN_SHARE:
            labels *= _thinned(rng, episodes, labels)
        rows = torch.cat([episodes.support, episodes.query], 1)
        points = pool.features[rows]
        if self.distort and rng.random() < DISTORTED_SHARE:
            points = _distorted(rng, pool, points, rows)
        support, query = points.tensor_split([labels.shape[1]], 1)
        return NoisyBatch(support, labels, query, episodes.truth, episodes.target)


def _joined(parts: Sequence[NoisyBatch]) -> NoisyBatch:
    """One batch. Zeros bring the backbones to one width, and change no similarity."""
    width = max(part.support.shape[-1] for part in parts)
    widened = [
        part._replace(
            support=pad(part.support, (0, width - part.support.shape[-1])),
            query=pad(part.query, (0, width - part.query.shape[-1])),
        )
        for part in parts
    ]
    return NoisyBatch(*map(torch.cat, zip(*widened, strict=True)))


def _noisy_episodes(
    rng: np.random.Generator, pool: Pool, ways: int, shots: int, count: int
) -> Episodes:
    kind = str(rng.choice(list(NOISES), p=np.array([*NOISES.values()]) / sum(NOISES.values())))
    rate = rng.uniform(*NOISE_RANGE)
    # If one other class supplies them all, a wrong majority can't be told from a right one.
    if kind == "paired" or ways == 2 or rng.random() > OUTVOTED_SHARE:
        rate = min(rate, (shots - 1) // 2 / shots)

    classes = np.arange(len(pool.kinship))
    if rng.random() < LOOK_ALIKE_SHARE or (kind == "given" and rng.random() < 0.5):
        nearest = np.argsort(-pool.kinship[rng.choice(classes)])
        classes = np.sort(nearest[: rng.integers(ways, 3 * ways + 10)])
    rows = np.flatnonzero(np.isin(pool.features.labels, classes))
    labels = np.searchsorted(classes, pool.features.labels[rows])
    given = None
    if kind == "given":
        affinity = pool.affinity[rows][:, classes]
        given = human_like_labels(rng, affinity, labels, rng.uniform(*HUMAN_RANGE))

    spec = EpisodeSpec(
        ways,
        shots,
        queries=math.ceil(QUERIES / ways),
        noise=0 if kind in ("clean", "given") else rate,
        corruption="permute" if kind == "clean" else kind,
        seed=int(rng.integers(2**32)),
    )
    drawn = EpisodeSampler(spec, list(map(str, classes)), labels, given).sample(range(count))
    index = torch.from_numpy(rows)
    return drawn._replace(support=index[drawn.support], query=index[drawn.query])


def as_loose_as(seen: Features, novel: Features) -> Features:
    """Widen the classes that a backbone was trained on, to the spread that it gives new ones."""

    def parts(features: Features) -> tuple[Tensor, Tensor]:
        means = Pool.of(features).means[features.labels]
        return means, features.values - means

    (means, offsets), (novel_means, novel_offsets) = parts(seen), parts(novel)
    ours = offsets.var(0).sum() / means.var(0).sum()
    theirs = novel_offsets.var(0).sum() / novel_means.var(0).sum()
    return replace(seen, values=means + offsets * (theirs / ours).sqrt().clamp_min(1))


def human_like_labels(
    rng: np.random.Generator, affinity: np.ndarray, labels: np.ndarray, rate: float
) -> np.ndarray:
    """Mislabel `rate` of the images, mostly hard ones, and mostly as a class that they resemble."""
    rows = np.arange(len(labels))
    own = affinity[rows, labels]
    rivals = affinity.copy()
    rivals[rows, labels] = -np.inf
    margin = own - rivals.max(1)
    doubt = rng.normal(size=len(labels)) - rng.uniform(0.2, 1.5) * margin / margin.std()
    mistaken_for = (rng.uniform(0.5, 3) * rivals + rng.gumbel(size=rivals.shape)).argmax(1)
    return np.where(doubt > np.quantile(doubt, 1 - rate), mistaken_for, labels)


def _thinned(rng: np.random.Generator, episodes: Episodes, labels: Tensor) -> Tensor:
    """[episodes, supports, 1]: which supports stay, for uneven classes. Each keeps its best one."""
    count, supports, ways = labels.shape
    luck = torch.from_numpy(rng.random((count, supports, 1))).float()
    keep_share = torch.from_numpy(rng.uniform(0.15, 1.1, (count, ways, 1))).float()
    merit = labels * (2 - luck + (episodes.given == episodes.truth).unsqueeze(-1))
    is_best = (labels * (merit == merit.amax(1, keepdim=True))).sum(-1, keepdim=True) > 0
    return (luck < labels @ keep_share) | is_best


def _distorted(rng: np.random.Generator, pool: Pool, points: Tensor, rows: Tensor) -> Tensor:
    """Imitate other backbones: tighter or looser classes, another origin, other feature scales."""
    means = pool.means[torch.from_numpy(pool.features.labels)[rows].long()]
    points = points.lerp(means, rng.uniform(-0.3, 0.5))
    points -= rng.choice([0, rng.random()]) * pool.means.mean(0)
    scales = rng.lognormal(0, rng.uniform(0, 0.5), points.shape[-1])
    return points * torch.from_numpy(scales).float()


def _log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))
