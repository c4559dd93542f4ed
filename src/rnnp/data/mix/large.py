"""The mix's large episodes, which are shaped like whole data sets and not like benchmarks."""

import numpy as np

from rnnp.data.mix.labelling import CLOSED_SHARE, Drawn, by_kinship
from rnnp.data.mix.pool import Pool
from rnnp.data.mix.shapes import Shape, choose
from rnnp.nets.samples import count_earlier

# How the labels go wrong. `swapped` keeps each class's size, `flipped` names any class, `paired`
# one other class, and `kin` one of the few nearest. `outlier` puts images of no class among them.
NOISES = {
    "clean": 0.35,
    "human": 0.22,
    "swapped": 0.13,
    "flipped": 0.09,
    "paired": 0.03,
    "kin": 0.15,
    "outlier": 0.03,
}
MOST_KIN = 6
RATES = (0.02, 0.45)
QUERIES, MOST_LOOKS = 200, 3  # The queries of an episode, and the spare looks of a class.


def with_many_labels(rng: np.random.Generator, pool: Pool, shape: Shape) -> Drawn:
    """Draw one episode. A class takes as many of the pool's classes as its size needs."""
    ways, count = shape.ways, len(pool.kinship)
    queries = min(-(-QUERIES // ways), len(pool.labels) // count // 4)
    looks = -(-shape.sizes // (len(pool.labels) // count - queries))
    if rng.random() < 0.25:
        looks += rng.integers(MOST_LOOKS, size=ways)
    spare = count - 1 - ways  # One class is kept out, to supply outliers.
    looks = 1 + (looks - 1) * min(spare, (looks - 1).sum()) // max((looks - 1).sum(), 1)
    number = np.full(count, -1)
    number[by_kinship(rng, pool, shape, 1)[0, : looks.sum()]] = np.arange(ways).repeat(looks)

    rows = rng.permutation(len(pool.labels))
    truth = number[pool.labels[rows]]
    is_query = (truth >= 0) & (count_earlier(truth) < queries)
    in_turns = np.flatnonzero(is_query)[count_earlier(truth[is_query]).argsort(kind="stable")]
    query, target, rows, truth = rows[in_turns], truth[in_turns], rows[~is_query], truth[~is_query]

    kind, given = choose(rng, NOISES), truth
    if kind == "human":
        mistaken = pool.mislabelled[rng.integers(len(pool.mislabelled))][rows]
        given = np.where(mistaken < 0, -1, number[mistaken])
        if rng.random() < CLOSED_SHARE:
            given = np.where(truth < 0, -1, given)
    outsiders = rows[truth < 0]
    is_kept = (given >= 0) & (count_earlier(given) < shape.sizes[given])
    rows, truth, given = rows[is_kept], truth[is_kept], given[is_kept].copy()

    wrong = np.flatnonzero(
        (rng.random(len(rows)) < rng.uniform(*RATES)) & (count_earlier(given) > 0)
    )
    sizes = np.bincount(given, minlength=ways)
    if kind == "swapped":
        given[wrong] = rng.permutation(given[wrong])
    elif kind in ("flipped", "paired", "kin"):
        other = rng.integers(ways, size=len(wrong))
        if kind == "paired":
            other = rng.permutation(ways)[given[wrong]]
        elif kind == "kin":
            firsts = np.array([np.argmax(number == way) for way in range(ways)])
            nearest = (-pool.kinship[np.ix_(firsts, firsts)]).argsort()
            other = nearest[given[wrong], other % MOST_KIN]
        # A large class's mistakes would otherwise be most of a small class's labels.
        is_bearable = rng.random(len(wrong)) < sizes[other] / sizes[given[wrong]]
        given[wrong[is_bearable]] = other[is_bearable]
    elif kind == "outlier":
        wrong = wrong[: len(outsiders)]
        rows[wrong], truth[wrong] = outsiders[: len(wrong)], -1
    return Drawn(*(each[None] for each in (rows, given, truth, query, target)))
