"""Naming the classes of new photos."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from rnnp.arguments import StrPath
from rnnp.errors import InputError, require_count
from rnnp.estimator import QUERIES_PER_CALL
from rnnp.label_table import relative_to_table, write_table
from rnnp.photos.embedding import embed_files
from rnnp.photos.model import PhotoModel
from rnnp.photos.sources import find_unlabelled


@dataclass(frozen=True)
class Answer:
    """A photo's likeliest classes, the best first. An unreadable photo has none, but a `note`."""

    path: Path
    labels: tuple[str, ...] = ()
    confidences: tuple[float, ...] = ()
    note: str = ""


def predict_photos(
    model: PhotoModel | StrPath,
    paths: StrPath | Iterable[StrPath],
    *,
    top_k: int = 1,
    device: str = "auto",
) -> Iterator[Answer]:
    """Yield an answer per photo, about a thousand at a time.

    Args:
        model: A model, or the file that holds it.
        paths: Photos, and folders to search at any depth.
        top_k: How many classes to name per photo, at most.
        device: Where the backbone runs, as for `audit_photos`.
    """
    require_count("--top-k", top_k)
    given = [paths] if isinstance(paths, str | PathLike) else paths
    photos = find_unlabelled([Path(path) for path in given])
    return _answers(
        model if isinstance(model, PhotoModel) else PhotoModel.load(model), photos, top_k, device
    )


def _answers(model: PhotoModel, photos: list[Path], top_k: int, device: str) -> Iterator[Answer]:
    outcomes = zip(photos, embed_files(photos, model.encoder, device=device), strict=True)
    classes = model.classifier.classes_
    while turn := list(islice(outcomes, QUERIES_PER_CALL)):
        features = [outcome.features for _, outcome in turn if not isinstance(outcome, str)]
        if not features and len(turn) == len(photos):
            raise InputError(f"No photo is readable: check the files ({turn[0][0]}: {turn[0][1]}).")
        rows = iter(model.classifier.predict_proba(np.stack(features)) if features else ())
        for path, outcome in turn:
            if isinstance(outcome, str):
                yield Answer(path, note=f"unreadable: {outcome}")
            else:
                chances = next(rows)
                best = np.argsort(-chances, kind="stable")[:top_k]
                yield Answer(path, tuple(classes[best]), tuple(chances[best].tolist()))


def write_answers(table: Path, answers: Iterable[Answer], top_k: int) -> None:
    """A row per photo, written as it comes, with paths relative to `table`."""
    rows = ([relative_to_table(answer.path, table), *cells(answer, top_k)] for answer in answers)
    write_table(table, header(top_k), rows)


def header(top_k: int) -> list[str]:
    ranks = ["", *(f"_{rank}" for rank in range(2, top_k + 1))]
    return ["path", *(name + rank for rank in ranks for name in ("label", "confidence")), "note"]


def cells(answer: Answer, top_k: int) -> Sequence[str | float]:
    """What follows the path in a row."""
    ranked = zip(answer.labels, (round(chance, 4) for chance in answer.confidences), strict=True)
    blanks = [""] * 2 * (top_k - len(answer.labels))
    return [*(cell for pair in ranked for cell in pair), *blanks, answer.note]
