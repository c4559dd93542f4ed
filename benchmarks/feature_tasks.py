"""Few-shot tasks from a feature file or from labelled photos, for the benchmarks of accuracy."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnnp.data.features import read_features
from rnnp.labels.sources import LabelledPhoto, with_classes
from rnnp.labels.table import TableLayout
from rnnp.photos.collection import Collection, Options
from rnnp.photos.embedding.embed import embed_files
from rnnp.photos.embedding.encoder import Encoder

QUERIES = 20


class Source(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    given: np.ndarray | None


class Task(NamedTuple):
    support: np.ndarray
    given: np.ndarray
    wrong: np.ndarray
    query: np.ndarray
    target: np.ndarray
    strangers: np.ndarray


def load(path: Path, backbone: str, image_size: int | None) -> Source:
    if path.suffix == ".npz":
        file = read_features(path)
        return Source(file.values.numpy(), file.labels, file.given_labels)
    features, labels = embed_folder(path, Encoder.named(backbone, image_size))
    return Source(features, np.unique(labels, return_inverse=True)[1], None)


def find_labelled(source: Path, layout: TableLayout = TableLayout()) -> list[LabelledPhoto]:
    """Return the photos of a folder or table that have a class, as the commands read them."""
    collection = Collection.of(source, Options(layout=layout))
    collection.require_labels()
    return with_classes(collection.records)


def embed_folder(path: Path, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The features and the labels of the photos that can be read."""
    photos = find_labelled(path)
    pairs = zip(embed_files([photo.path for photo in photos], encoder), photos, strict=True)
    read = [(found.features, photo.label) for found, photo in pairs if not isinstance(found, str)]
    features, labels = zip(*read, strict=True)
    return np.stack(features), np.array(labels)


def draw(source: Source, ways: int, shots: int, noise: float | None, seed: int) -> Task:
    """With `noise` None, the supports are drawn by the labels that people gave."""
    rng = np.random.default_rng(seed)
    position = rng.permutation(source.truth.max() + 1)  # The first `ways` are the task's.
    order = rng.permutation(len(source.truth))
    truth = position[source.truth[order]]
    filed = (
        truth.copy() if noise is not None or source.given is None else position[source.given[order]]
    )
    # Classes outside the task give up as many images, or people's mistakes would be overdrawn.
    own = (np.flatnonzero(truth == way) for way in range(len(position)))
    held = np.concatenate([rows[: min(QUERIES, len(rows) // 3)] for rows in own])
    filed[held] = -1
    query = held[truth[held] < ways]
    support = np.concatenate([np.flatnonzero(filed == way)[:shots] for way in range(ways)])
    given = filed[support]
    flips = rng.random(len(given)) < (noise or 0)
    given = (given + flips * rng.integers(1, ways, len(given))) % ways
    strangers, features = np.flatnonzero(truth >= ways)[: len(query)], source.features[order]
    wrong = given != truth[support]
    return Task(features[support], given, wrong, features[query], truth[query], features[strangers])


def markdown(rows: list[dict[str, str]]) -> str:
    lines: list[Iterable[str]] = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
