"""One backbone's features of one data set, made ready to draw from."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from rnnp.data.features import Features
from rnnp.nets.prototypes import weighted_means
from rnnp.nets.samples import rows_by_class

WIDEST = 512  # Wider features keep only this many principal axes, which saves time.
IMITATED_RATES = (0.1, 0.2, 0.3, 0.4)  # The shares of wrong labels that imitated people give.
CROSSED_CLASSES, CROSSED_IMAGES = 210, 36


class Pool(NamedTuple):
    values: Tensor  # [images, dim]
    labels: np.ndarray  # [images]
    means: Tensor  # [classes, dim]
    kinship: np.ndarray  # [classes, classes]: how alike two classes look, as a cosine.
    mislabelled: list[np.ndarray]  # People's labels of the images, or imitations of them.

    @classmethod
    def of(cls, features: Features, rng: np.random.Generator) -> Self:
        values, labels = features.values, features.labels.astype(np.int64)
        if values.shape[1] > WIDEST:
            values = values @ torch.linalg.eigh(values.T @ values).eigenvectors[:, -WIDEST:]
        unit = normalize(values, dim=-1)
        unit = normalize(unit - unit.mean(0), dim=-1)
        directions = normalize(_class_means(unit, labels), dim=-1)
        if features.given_labels is None:
            affinity = (unit @ directions.T).numpy()
            affinity /= affinity.std()
            given = [human_like_labels(rng, affinity, labels, rate) for rate in IMITATED_RATES]
        else:
            given = [features.given_labels]
        kinship = (directions @ directions.T).numpy()
        return cls(values, labels, _class_means(values, labels), kinship, given)


def crossed(features: Features, rng: np.random.Generator) -> Features:
    """Make up many classes. Each has the images of one real class, moved towards another."""
    means = _class_means(features.values, features.labels)
    of_class = rows_by_class(features.labels)
    pairs = np.column_stack(np.triu_indices(len(means), 1))
    first, second = rng.permuted(rng.permutation(pairs)[:CROSSED_CLASSES], axis=1).T
    size = min(CROSSED_IMAGES, *map(len, of_class))
    rows = np.array([rng.permutation(of_class[number])[:size] for number in first])
    # This mixture lies as far from the mean of all as a real class's mean does.
    centred = means - means.mean(0)
    shifts = (centred[first] + centred[second]) / 2**0.5 - centred[first]
    values = features.values[rows] + shifts.unsqueeze(1)
    labels, names = np.arange(len(rows)).repeat(size), tuple(map(str, range(len(rows))))
    return Features(values.flatten(0, 1), labels, names, features.fingerprint)


def as_loose_as(seen: Features, novel: Features) -> Features:
    """Widen the classes that a backbone was trained on, to the spread that it gives new ones."""

    def parts(features: Features) -> tuple[Tensor, Tensor]:
        means = _class_means(features.values, features.labels)[features.labels]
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


def _class_means(values: Tensor, labels: np.ndarray) -> Tensor:
    return weighted_means(values, one_hot(torch.from_numpy(labels).long()).float())
