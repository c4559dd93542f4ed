"""Making a pool's features look like those of other backbones, and of other kinds of data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from rnnp.data.mix.labelling import Drawn
from rnnp.data.mix.pool import Pool
from rnnp.data.mix.shapes import Shape, log_uniform

# The share of each family's episodes that are distorted.
DISTORTED_SHARE = {"standard": 0.4, "any": 0.8, "human": 0.6, "one_shot": 0.8, "large": 0.65}
TIGHTENING = (-0.5, 0.5)  # How far each point moves towards its class's mean.
MOST_TIGHTENING = 0.75  # Among many classes, which real backbones still tell apart.
# The distortions below are never applied to `standard` episodes. Each has its share of the other
# distorted episodes, and ranges from which its settings are drawn.
NUISANCE_SHARE, NUISANCES, NUISANCE_SIZE = 0.5, (1, 16), (0.3, 1.3)
FEW_DIMENSIONS_SHARE, FEW_DIMENSIONS, FEW_WAYS = 0.22, (1, 16), 25
# In this share of the episodes in few dimensions, the classes lie along a line or in a plane,
# and the other columns are noise.
LINE_SHARE, LINE_COLUMNS, LINE_GAP = 0.4, (1, 256), (2, 12)
# In these shares, each class is a cloud about a random centre, at a typical distance from the
# others. Up to MOST_KIN classes are of one kind, and some columns vary more than others.
CLOUDS_SHARE = {"any": 0.1, "human": 0, "one_shot": 0.25, "large": 0.35}
CLOUD_COLUMNS, CLOUD_GAP, MOST_KIN = (16, 2048), (3, 30), 12
# In this share of `large` episodes, the features have few dimensions for their many classes.
NARROWED_SHARE, NARROWED_COLUMNS = 0.25, (24, 128)
ONE_LOOK_SHARE = 0.6
# In this share of the episodes, the classes fall into unrelated domains, as in a catalogue.
DOMAINS_SHARE, FEWEST_IN_DOMAIN, DOMAIN_GAP = 0.3, 3, (0.3, 1.5)


def distorted(
    rng: np.random.Generator, pool: Pool, shape: Shape, drawn: Drawn, *more: np.ndarray
) -> Tensor:
    """Look up the supports, the queries and any `more` rows, and perhaps distort them all alike."""
    rows = np.concatenate([drawn.support, drawn.query, *more], 1)
    points = embedding(torch.from_numpy(rows), pool.values)  # Faster than indexing.
    classes = pool.labels[rows]
    means = embedding(torch.from_numpy(classes), pool.means)
    if shape.family == "large" and not more and rng.random() < ONE_LOOK_SHARE:
        # A large class is drawn from several of the pool's. Moving them together makes it tight.
        ways, first = np.c_[drawn.truth, drawn.target], pool.labels[drawn.query[0]]
        classes = np.where(ways < 0, classes, first[ways])
        points -= means
        means = embedding(torch.from_numpy(classes), pool.means)
        points += means
    if rng.random() > DISTORTED_SHARE[shape.family]:
        return points
    is_standard = shape.family == "standard"
    if not is_standard and shape.ways <= FEW_WAYS and rng.random() < FEW_DIMENSIONS_SHARE:
        if rng.random() < LINE_SHARE:
            return _along_a_line(rng, classes, len(pool.means))
        return _in_few_dimensions(rng, points, means)
    if not is_standard and rng.random() < CLOUDS_SHARE[shape.family]:
        return _as_clouds(rng, classes, pool.kinship)
    least, most = TIGHTENING
    points.lerp_(means, rng.uniform(least, most if shape.ways <= FEW_WAYS else MOST_TIGHTENING))
    if not is_standard and rng.random() < NUISANCE_SHARE:
        points += _nuisance(rng, pool, rows.shape)
    if not is_standard and shape.ways >= 2 * FEWEST_IN_DOMAIN and rng.random() < DOMAINS_SHARE:
        count = log_uniform(rng, 2, shape.ways // FEWEST_IN_DOMAIN)
        points = _in_domains(rng, points, rng.integers(count, size=len(pool.means))[classes])
    points -= rng.choice([0, 0, rng.uniform(-2, 1)]) * pool.means.mean(0)
    points *= _tensor(rng.lognormal(0, rng.uniform(0, 0.5), points.shape[-1]))
    if shape.family == "large" and rng.random() < NARROWED_SHARE:
        columns = log_uniform(rng, *NARROWED_COLUMNS)
        return points @ _tensor(rng.normal(size=(points.shape[-1], columns)))
    return points


def _nuisance(rng: np.random.Generator, pool: Pool, shape: tuple[int, ...]) -> Tensor:
    """Draw variation that all classes share, as light is. It is gradual, or has a few kinds."""
    count = log_uniform(rng, *NUISANCES)
    directions = pool.values[rng.integers(len(pool.values), size=count)] - pool.means.mean(0)
    if rng.random() < 0.5:
        amounts = rng.normal(size=(*shape, count)) / count**0.5
    else:
        amounts = np.eye(count + 1)[rng.integers(count + 1, size=shape), :count]
    return _tensor(rng.uniform(*NUISANCE_SIZE) * amounts) @ directions


def _in_domains(rng: np.random.Generator, points: Tensor, domains: np.ndarray) -> Tensor:
    """Give the points of each domain their own place, spread and directions of variation."""
    centre, count, dim = points.mean(1, keepdim=True), domains.max() + 1, points.shape[-1]
    offsets = points - centre
    places = rng.uniform(*DOMAIN_GAP) * float(offsets.std()) * rng.normal(size=(count, dim))
    factors = rng.choice([-1, 1], (count, dim)) * rng.uniform(0.5, 1, (count, 1))
    return centre + _tensor(places)[domains] + _tensor(factors)[domains] * offsets


def _in_few_dimensions(rng: np.random.Generator, points: Tensor, means: Tensor) -> Tensor:
    """Project the points onto a few columns of unlike scales and offsets, as a table has."""
    count = log_uniform(rng, *FEW_DIMENSIONS)
    origin = means.mean(1, keepdim=True)
    axes = (means - origin).mT @ _tensor(rng.normal(size=(*means.shape[:2], count)))
    columns = (points.lerp(means, rng.uniform(-0.5, 0.8)) - origin) @ axes
    columns /= columns.std((1, 2), keepdim=True) + 1e-12
    columns += _tensor(rng.choice([0, 3, 10]) * rng.normal(size=count))
    return columns * _tensor(rng.lognormal(0, rng.uniform(0, 1.2), count))


def _along_a_line(rng: np.random.Generator, classes: np.ndarray, count: int) -> Tensor:
    """Draw each class as a round cloud, a few deviations from the next along one or two axes.

    `classes` is [episodes, images], and holds class numbers below `count`.
    """
    columns, axes = log_uniform(rng, *LINE_COLUMNS), rng.choice([1, 1, 2])
    points = rng.normal(size=(*classes.shape, columns))
    is_used = (classes[..., None] == np.arange(count)).any(1)
    for axis in range(min(axes, columns)):
        keys = np.where(is_used, rng.random(is_used.shape), 1)
        places = keys.argsort().argsort() + rng.uniform(0, 0.3) * rng.normal(size=keys.shape)
        points[..., axis] += rng.uniform(*LINE_GAP) * np.take_along_axis(places, classes, 1)
    points -= rng.choice([0, 1]) * points.mean(1, keepdims=True)
    return _tensor(points + rng.choice([0, 0, 5]) * rng.normal(size=columns))


def _as_clouds(rng: np.random.Generator, classes: np.ndarray, kinship: np.ndarray) -> Tensor:
    """Draw each class as a cloud. Classes that are kin in the pool tend to be of one kind."""
    count = len(kinship)
    columns, gap = log_uniform(rng, *CLOUD_COLUMNS), log_uniform(rng, *CLOUD_GAP)
    kinds, own = rng.normal(size=(2, count, columns)) * gap / (2 * columns) ** 0.5
    kin = kinship[rng.permutation(count)[:: log_uniform(rng, 1, MOST_KIN)]].argmax(0)
    centres = own + rng.choice([0, 1, 2]) * kinds[kin]
    points = centres[classes] + rng.standard_normal((*classes.shape, columns), np.float32)
    spreads = np.arange(5, 5 + columns) ** -rng.choice([0, rng.uniform(0, 0.7)])
    return _tensor(spreads * (points + rng.choice([0, 0, 1]) * rng.normal(size=columns)))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float()
