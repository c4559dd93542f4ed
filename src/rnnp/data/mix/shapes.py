"""Choosing a batch's numbers of classes and shots, and its noise, before any image is drawn.

Each choice is made among those that are possible, so none is ever drawn again, and the shares
here are the shares that training sees.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# Each family's share of the batches. `standard` is the benchmarks' 5-way 5-shot, `any` has any
# few-shot size, `human` has people's mistakes or an imitation of them, and `large` is shaped like a
# whole data set. Pairs below are ranges.
FAMILIES = {"standard": 0.18, "any": 0.3, "human": 0.18, "one_shot": 0.07, "large": 0.27}
NOISES = {
    "clean": 0.45,
    "permute": 0.09,
    "symmetric": 0.09,
    "paired": 0.11,
    "outlier": 0.08,
    "flip": 0.18,
}
STANDARD_RATES = (0.2, 0.4, 0.4)
RATES = (0.05, 0.6)
OUTVOTED_SHARE = 0.15  # In this share of noisy episodes, wrong labels may outnumber right ones.
WAYS = {"any": (2, 50), "human": (3, 25), "one_shot": (2, 50)}
SHOTS = {"any": (2, 50), "human": (5, 40), "one_shot": (1, 1)}
MOST_SUPPORTS = 600
# So many `human` episodes have the benchmarks' shape. Without them, Sieve would learn that people
# make no mistakes in episodes of that shape.
HUMAN_AS_STANDARD = 0.25
UNEVEN_SHARE, UNEVENNESS = 0.25, (2, 25)  # Unevenness is the largest class over the smallest.
# A dominant class holds most of the supports. Centring on their mean then takes away what its
# members share, so Sieve must learn not to doubt them for that.
DOMINANT_SHARE, DOMINANT_SHOTS, DOMINANCE, DOMINANT_WAYS = 0.15, (20, 50), (6, 25), (2, 8)
BURST_SHARE, BURST_COPIES = 0.12, (2, 20)


class LargeKind(NamedTuple):
    share: float  # Of the `large` episodes.
    ways: tuple[int, int]
    shots: tuple[int, int]  # Of the largest class.


LARGE_KINDS = {
    "many classes": LargeKind(0.3, ways=(25, 200), shots=(1, 12)),
    "many of both": LargeKind(0.2, ways=(20, 120), shots=(15, 80)),
    "long tail": LargeKind(0.14, ways=(4, 60), shots=(25, 300)),
    "rare classes": LargeKind(0.27, ways=(2, 20), shots=(80, 1500)),
    "few classes": LargeKind(0.09, ways=(2, 12), shots=(25, 400)),
}
TAIL_SHOTS, RARE_SHOTS, MOST_IN_LARGE = (1, 8), (4, 40), 2500


class Shape(NamedTuple):
    family: str
    sizes: np.ndarray  # [ways]: the supports of each class.
    copies: int  # Supports beyond those, which are near-copies of others.

    @property
    def ways(self) -> int:
        return len(self.sizes)

    @property
    def shots(self) -> int:
        return int(self.sizes.max())


def draw_shape(rng: np.random.Generator, family: str, most_ways: int, most_shots: int) -> Shape:
    """Draw a family's class sizes. Ways and shots are log-uniform, within the limits."""
    if family == "large":
        return Shape(family, _large_sizes(rng), 0)
    if family == "standard" or (family == "human" and rng.random() < HUMAN_AS_STANDARD):
        return Shape(family, np.full(min(5, most_ways), min(5, most_shots)), 0)
    ways = min(log_uniform(rng, *WAYS[family]), most_ways)
    shots, relative = log_uniform(rng, *SHOTS[family]), np.ones(ways)
    balance = rng.random()
    if balance < DOMINANT_SHARE and shots > 1:
        ways = min(log_uniform(rng, *DOMINANT_WAYS), most_ways)
        shots, relative = log_uniform(rng, *DOMINANT_SHOTS), np.full(ways, 1.0)
        relative[1:] = rng.uniform(0.7, 1.3, ways - 1) / log_uniform(rng, *DOMINANCE)
    elif balance > 1 - UNEVEN_SHARE:
        smallness = rng.beta(0.5, 0.5, ways)
        relative = float(log_uniform(rng, *UNEVENNESS)) ** (smallness.min() - smallness)
        shots = min(2 * shots, SHOTS[family][1])
    shots = min(shots, most_shots, int(MOST_SUPPORTS / relative.sum()))
    copies = log_uniform(rng, *BURST_COPIES) if rng.random() < BURST_SHARE else 0
    return Shape(family, np.ceil(shots * relative).astype(int), copies)


def _large_sizes(rng: np.random.Generator) -> np.ndarray:
    kind = choose(rng, {name: each.share for name, each in LARGE_KINDS.items()})
    ways, shots = (log_uniform(rng, *limits) for limits in LARGE_KINDS[kind][1:])
    sizes = np.full(ways, float(shots))
    if kind == "long tail":
        sizes = np.geomspace(shots, log_uniform(rng, *TAIL_SHOTS), ways)
    elif kind == "rare classes":
        sizes[1:] = [log_uniform(rng, *RARE_SHOTS) for _ in sizes[1:]]
    elif rng.random() < UNEVEN_SHARE:
        sizes *= rng.uniform(0.3, 1, ways)
    return np.ceil(sizes * min(1, MOST_IN_LARGE / sizes.sum())).astype(int)


def draw_noise(rng: np.random.Generator, shape: Shape) -> tuple[str, float]:
    """Draw a noise model, and a rate that it can reach at this shape."""
    kind, ways, shots = choose(rng, NOISES), shape.ways, shape.shots
    if kind == "clean" or shots == 1:
        return "clean", 0.0
    rate = rng.choice(STANDARD_RATES) if shape.family == "standard" else rng.uniform(*RATES)
    most_wrong = max(1, (shots - 1) // 2)
    # If one other class supplies them all, a wrong majority can't be told from a right one.
    if kind != "paired" and rng.random() < OUTVOTED_SHARE:
        most_wrong = max(most_wrong, (ways - 1) * (shots - 1) // ways)
        rate = max(rate, rng.uniform(*RATES))
    return kind, min(float(rate), most_wrong / shots)


def choose(rng: np.random.Generator, shares: Mapping[str, float]) -> str:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))
