"""Choosing the images of the mix's episodes, and their labels."""

from typing import NamedTuple

import numpy as np

from rnnp.data.corruption import CORRUPTIONS, Corruption
from rnnp.data.draws import Draws
from rnnp.data.mix.pool import Pool
from rnnp.data.mix.shapes import Shape, draw_noise
from rnnp.nets.samples import count_earlier

# The share of each family's episodes whose classes are *kin*, which means that they look alike.
KIN_SHARE = {"standard": 0.1, "any": 0.3, "human": 0.7, "one_shot": 0.3, "large": 0.4}
KIN_PULL = 15  # How strongly those episodes prefer kin: a class's logit is this times its kinship.
# In this share of `any` episodes, a class is made of several of the pool's, called its *looks*.
LOOKS_SHARE, MOST_LOOKS = 0.4, 6
# The share of an episode's labels that are people's, and not the true ones, is drawn from these.
# Episodes with none teach Sieve that a hard image need not be mislabelled.
HUMAN_DOSES = (0, 0, 0.5, 1, 1, 1)
CLOSED_SHARE = 0.5  # In this share of `human` episodes, every image is of one of the classes.
QUERY_SHARE = 0.15  # In a `human` episode, this share of the images is set aside for queries.


class Drawn(NamedTuple):
    """Episodes as rows of a pool. The first three are [episodes, supports]."""

    support: np.ndarray
    given: np.ndarray
    truth: np.ndarray  # -1 is none of the classes.
    query: np.ndarray  # [episodes, queries]
    target: np.ndarray


def with_noise_model(
    rng: np.random.Generator, pool: Pool, shape: Shape, episodes: int, queries: int
) -> Drawn:
    """Draw episodes under one noise model, with `queries` queries for each class."""
    ways, (kind, rate) = shape.ways, draw_noise(rng, shape)
    looks = 1
    if shape.family == "any" and rng.random() < LOOKS_SHARE:
        looks = min(MOST_LOOKS, (len(pool.kinship) - 1) // ways, int(rng.integers(2, 9)))
    outsiders = len(pool.kinship) - ways * looks
    model = CORRUPTIONS[kind] if rate else Corruption
    draws = Draws(int(rng.integers(2**32)), np.arange(episodes))
    slots = model(ways, shape.shots, rate).apply(draws, ways + outsiders)

    # A smaller class keeps only some of its supports, always with one that is labelled right.
    # The only support of a class may be wrong, except under `flip`, where its label would vanish.
    luck = rng.random(slots.source.shape)
    merit = luck + (slots.source == slots.given)
    is_sure = merit == merit.max(-1, keepdims=True)
    is_sure &= (shape.sizes[:, None] > 1) | (kind == "flip")
    order = (luck - is_sure).argsort(-1)
    stays = np.arange(shape.shots) < shape.sizes[:, None]
    source, given = (
        np.take_along_axis(a, order, -1)[:, stays] for a in (slots.source, slots.given)
    )

    target = np.tile(np.arange(ways), (episodes, queries))
    wanted = np.concatenate([source, target], 1)
    place = np.where(wanted < ways, wanted, wanted + ways * (looks - 1))
    place += ways * _looks(rng, np.minimum(wanted, ways - 1), ways, looks) * (wanted < ways)
    classes = by_kinship(rng, pool, shape, episodes)
    rows = _distinct_rows(rng, pool.labels, np.take_along_axis(classes, place, 1))
    support, query = np.split(rows, [source.shape[1]], 1)
    return Drawn(support, given, np.where(source < ways, source, -1), query, target)


def with_human_labels(
    rng: np.random.Generator, pool: Pool, shape: Shape, episodes: int, queries: int
) -> Drawn:
    """Draw episodes of one set of classes, choosing supports by the labels that people gave."""
    count, ways = len(pool.kinship), shape.ways
    mistaken = pool.mislabelled[rng.integers(len(pool.mislabelled))]
    given = np.where(rng.random(len(mistaken)) < rng.choice(HUMAN_DOSES), mistaken, pool.labels)
    is_query = rng.random(len(given)) < QUERY_SHARE
    is_query[np.unique(pool.labels, return_index=True)[1]] = True

    classes = by_kinship(rng, pool, shape, 1)[0]
    supply = np.bincount(given[(given == pool.labels) & ~is_query], minlength=count)
    classes = classes[(-np.minimum(supply[classes], shape.shots)).argsort(kind="stable")][:ways]
    number = np.full(count, -1)
    number[classes] = range(ways)

    # A row's bin is its label, or `ways` more than its class for a query, or 2 * ways if unused.
    truth, given = number[pool.labels], number[given]
    unused = np.where(is_query, truth, given) < 0
    if rng.random() < CLOSED_SHARE:
        unused |= truth < 0
    bins = np.where(unused, 2 * ways, np.where(is_query, ways + truth, given))
    given = np.tile(np.repeat(np.arange(ways), shape.sizes), (episodes, 1))
    target = np.tile(np.arange(ways), (episodes, queries))
    rows = _distinct_rows(rng, bins, np.concatenate([given, ways + target], 1))
    support, query = np.split(rows, [given.shape[1]], 1)
    return Drawn(support, given, truth[support], query, target)


def by_kinship(rng: np.random.Generator, pool: Pool, shape: Shape, episodes: int) -> np.ndarray:
    """[episodes, classes]: all the pool's classes, shuffled or with one class's kin first."""
    pull = KIN_PULL * (rng.random((episodes, 1)) < KIN_SHARE[shape.family])
    kinship = pool.kinship[rng.integers(len(pool.kinship), size=episodes)]
    return (-pull * kinship - rng.gumbel(size=kinship.shape)).argsort(-1)


def _looks(rng: np.random.Generator, classes: np.ndarray, ways: int, looks: int) -> np.ndarray:
    """Which of its class's looks each of [episodes, images] has. Some are rare, some never seen."""
    shares = rng.dirichlet(np.full(looks, rng.uniform(0.3, 1.5)), (len(classes), ways))
    bounds = np.take_along_axis(shares.cumsum(-1)[..., :-1], classes[..., None], 1)
    return (rng.random((*classes.shape, 1)) > bounds).sum(-1)


def _distinct_rows(rng: np.random.Generator, bins: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Draw a row from each bin in `wanted`. No row repeats in an episode until its bin runs out."""
    sizes = np.bincount(bins, minlength=wanted.max() + 1)
    shuffled = (bins + rng.random(len(bins))).argsort()
    starts = np.take_along_axis(rng.integers(len(bins), size=(len(wanted), len(sizes))), wanted, 1)
    rank = (starts + 1 + count_earlier(wanted)) % sizes[wanted].clip(1)
    return shuffled[(sizes.cumsum() - sizes)[wanted] + rank]
