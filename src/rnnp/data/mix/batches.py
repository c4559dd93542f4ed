"""Drawing Sieve's training batches. The seed and a batch's number decide all that is in it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rnnp.data.batches import Batches
from rnnp.data.features import Features
from rnnp.data.mix.distortions import distorted
from rnnp.data.mix.labelling import Drawn, with_human_labels, with_noise_model
from rnnp.data.mix.large import with_many_labels
from rnnp.data.mix.pool import Pool, crossed
from rnnp.data.mix.shapes import FAMILIES, MOST_SUPPORTS, Shape, choose, draw_shape, log_uniform
from rnnp.errors import InputError

# A batch has this many parts, each with its own backbone and noise, which steadies the gradient.
PARTS = 6
QUERIES = 40  # An episode has about this many, or half as many as its supports if that is more.
# The share of each family's episodes that come from the features with people's labels.
CROWD_SHARE = {"standard": 0.0, "any": 0.1, "human": 0.7, "one_shot": 0.1, "large": 0.3}
# The share of episodes that have checked labels, and the most of their right labels that are.
CHECKED_SHARE, MOST_CHECKED = 0.1, 0.6
MOST_JITTER = 0.45  # How far a near-copy strays, as a share of how far other images do.
EVENED_SHARE = 0.25  # So many batches are evened out, as the views of a photo are before Sieve.
# Fewer than a tester takes, so that training also meets sets far larger than their anchors.
ANCHORS = (100, 900)
FEWEST_CLASSES, FEWEST_IMAGES = 3, 10


class MixBatch(NamedTuple):
    support: Tensor
    labels: Tensor
    checked: Tensor
    truth: Tensor  # [episodes, supports]; -1 is a class outside the episode.
    query: Tensor
    target: Tensor
    is_evened: bool = False
    anchors: int = MOST_SUPPORTS


class NoisyMix(Batches):
    """Batches of noisy episodes. Each batch has its own numbers of classes and shots.

    Args:
        features: Features with clean labels, one set for each backbone.
        crowd: Features with people's labels beside the true ones. Without them, the `human`
            episodes all have imitated mistakes.
        others: Clean features of other data, such as texts. `standard` episodes don't use them.
        size: How many 5-way 5-shot episodes make a batch. A batch of larger episodes has fewer.
    """

    def __init__(
        self,
        features: Sequence[Features],
        crowd: Features | None,
        batches: int,
        size: int,
        seed: int,
        others: Sequence[Features] = (),
    ) -> None:
        everything = [*features, *([crowd] if crowd else [])]
        # One class is kept out of every episode, to supply its outliers.
        self.most_ways = min(len(each.classes) for each in everything) - 1
        smallest = min(np.bincount(each.labels).min() for each in features)
        if self.most_ways + 1 < FEWEST_CLASSES or smallest < FEWEST_IMAGES:
            raise InputError(
                f"Sieve trains on {FEWEST_CLASSES} or more classes of {FEWEST_IMAGES} or more "
                "images, in each split: use a larger data set."
            )
        self.most_shots = int(smallest) // 2  # The rest are queries and wrong supports.
        rng = np.random.default_rng(seed)
        self.pools = [Pool.of(each, rng) for each in features]
        self.crowd = crowd and Pool.of(crowd, rng)
        self.others = [Pool.of(each, rng) for each in others]
        self.crossed = [Pool.of(crossed(each, rng), rng) for each in (*features, *others)]
        self.batches, self.size, self.seed = batches, size, seed

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, number: int) -> MixBatch:
        rng = np.random.default_rng([self.seed, number])
        shape = draw_shape(rng, choose(rng, FAMILIES), self.most_ways, self.most_shots)
        cells = shape.sizes.sum() * max(shape.ways, 5)
        episodes = max(1, min(self.size, self.size * 125 // cells) * (shape.family != "large"))
        counts = map(len, np.array_split(range(episodes), min(episodes, PARTS)))
        batch = _joined([self._part(rng, shape, count) for count in counts])
        anchors = batch.support.shape[1]
        if shape.family == "large":
            anchors = max(2 * shape.ways, log_uniform(rng, *ANCHORS))
        return batch._replace(is_evened=self._is_evened(rng, shape), anchors=anchors)

    def _drawn(
        self, rng: np.random.Generator, shape: Shape, episodes: int, queries: int
    ) -> tuple[Pool, Drawn]:
        """Choose a pool that has enough classes, and draw episodes with about so many queries."""
        pools = self.pools + self.others * (shape.family != "standard")
        if self.crowd and rng.random() < CROWD_SHARE[shape.family]:
            pools = [self.crowd]
        pools = [pool for pool in pools if len(pool.means) > shape.ways]
        most = max(len(pool.means) for pool in self.crossed)
        pools = pools or [pool for pool in self.crossed if len(pool.means) == most]
        pool = pools[rng.integers(len(pools))]
        if shape.family == "large":
            fitting = shape._replace(sizes=shape.sizes[: len(pool.means) - 1])
            return pool, with_many_labels(rng, pool, fitting)
        draw = with_human_labels if shape.family == "human" else with_noise_model
        return pool, draw(rng, pool, shape, episodes, math.ceil(queries / shape.ways))

    def _is_evened(self, rng: np.random.Generator, shape: Shape) -> bool:
        return shape.family != "standard" and rng.random() < EVENED_SHARE

    def _part(self, rng: np.random.Generator, shape: Shape, episodes: int) -> MixBatch:
        """Draw episodes from one pool, with one kind of noise and one distortion."""
        pool, drawn = self._drawn(rng, shape, episodes, max(QUERIES, shape.sizes.sum() // 2))
        points = distorted(rng, pool, shape, drawn)
        support, query = points.tensor_split([drawn.support.shape[1]], 1)

        given, truth, target = map(torch.from_numpy, (drawn.given, drawn.truth, drawn.target))
        if shape.copies:
            support, given, truth = _with_bursts(rng, shape.copies, support, given, truth)
        checked = torch.zeros_like(given, dtype=torch.bool)
        if shape.family != "standard" and rng.random() < CHECKED_SHARE:
            seen = rng.random(given.shape) < rng.uniform(0, MOST_CHECKED)
            checked = torch.from_numpy(seen) & (given == truth)
        labels = one_hot(given, int(target.max()) + 1).float()
        return MixBatch(support, labels, checked, truth, query, target)


def _with_bursts(
    rng: np.random.Generator, copies: int, support: Tensor, given: Tensor, truth: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Add near-copies of one to three supports of each episode, right or wrong."""
    episodes, supports = given.shape
    originals = rng.integers(supports, size=(episodes, rng.choice([1, 1, 2, 3])))
    source = torch.from_numpy(originals[:, rng.integers(originals.shape[1], size=copies)])
    blend = torch.from_numpy(rng.normal(size=(episodes, copies, supports))).float()
    strays = blend @ (support - support.mean(1, keepdim=True)) / supports**0.5
    shots = support.take_along_dim(source.unsqueeze(-1), 1) + rng.uniform(0, MOST_JITTER) * strays
    given, truth = (torch.cat([each, each.gather(1, source)], 1) for each in (given, truth))
    return torch.cat([support, shots], 1), given, truth


def _joined(parts: Sequence[MixBatch]) -> MixBatch:
    """Join the parts. Narrower features are padded with zeros, which change no similarity."""
    width = max(part.support.shape[-1] for part in parts)
    support, *labelling, query, target = zip(*(part[:-2] for part in parts), strict=True)

    def widened(points: Sequence[Tensor]) -> Tensor:
        counts = [len(part) for part in points]
        whole = torch.empty(sum(counts), points[0].shape[1], width)
        for place, part in zip(whole.split(counts), points, strict=True):
            place[..., : part.shape[-1]], place[..., part.shape[-1] :] = part, 0
        return whole

    labels, checked, truth = map(torch.cat, labelling)
    return MixBatch(widened(support), labels, checked, truth, widened(query), torch.cat(target))
