"""Naming the classes of new photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rnnp.defaults import FAMILIAR
from rnnp.errors import InputError, require_count
from rnnp.estimator.promise import sureness
from rnnp.labels.feature_file import is_feature_file
from rnnp.labels.names import NONE
from rnnp.labels.sources import find_unlabelled, require_photos
from rnnp.labels.table import CHECKED, DROPPED, write_table
from rnnp.labels.table_paths import absolute, speller
from rnnp.nets.samples import ROWS_PER_TURN
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.feature_rows import FeatureFiles, FeatureRow, id_of, naming_cells
from rnnp.photos.embedding.inputs import Photo, Photos, as_photos
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.findings import NO_CLASS
from rnnp.photos.frames import as_frame
from rnnp.photos.model import PhotoModel, as_model
from rnnp.photos.outputs import inputs_to_predict, reserved
from rnnp.photos.recognition import hashes_of
from rnnp.photos.review.pile import Pile
from rnnp.photos.review.static_page import Entry
from rnnp.util.arguments import StrPath

COPY, UNREADABLE = "copy of a checked photo", "unreadable"


@dataclass(frozen=True)
class Answer:
    """A photo's likeliest classes, the best first. If it fits no class, `_none` comes before them.

    A photo that is unreadable, or that a person dropped, has none, and its `note` says why.
    """

    path: Path | None  # None for a photo that was not given as a file.
    labels: tuple[str, ...] = ()
    confidences: tuple[float, ...] = ()  # Over all classes, they sum to the familiarity.
    note: str = ""
    familiarity: float | None = None  # The chance that it is of any of the classes.
    checked: bool = False  # Whether this is what a person decided of this very photo.
    sure: bool = False  # Whether it names a class, with the confidence that any promise asks for.
    row: FeatureRow | None = field(default=None, compare=False, repr=False)  # A feature file's row.
    nearest: str = field(default="", compare=False, repr=False)  # The likeliest real class.

    @property
    def id(self) -> str | None:
        """The id of a feature file's row. None for a photo."""
        return id_of(self.row)

    @property
    def fits_no_class(self) -> bool:
        return self.familiarity is not None and self.familiarity < FAMILIAR

    def entry(self, embedded: Embedded | None) -> Entry:
        """Return this answer as an entry of the review page."""
        assert self.path is not None
        path = self.path if self.row else absolute(self.path)
        if not self.labels:
            return Entry(path, embedded, checked=self.checked, note=self.note)
        if self.checked:
            label = self.labels[0]
            return Entry(path, embedded, label, label, 1, checked=True)
        return Entry(
            path,
            embedded,
            suggested=self.nearest,
            chance=self.familiarity if self.fits_no_class else self.confidences[0],
            flagged=not self.sure,
            unfamiliar=self.fits_no_class,
            rival=next((name for name in self.labels if name not in (NONE, self.nearest)), ""),
        )


@dataclass(frozen=True, repr=False)
class Answers(Iterator[Answer]):
    """The answers, which are worked out as they are asked for, and can be read once."""

    _rest: Iterator[Answer]
    top_k: int  # How many classes a table of them has room for.

    def __next__(self) -> Answer:
        return next(self._rest)

    def __repr__(self) -> str:
        return "<Answers: loop over them, or call to_frame()>"

    def to_frame(self) -> Any:
        """Return those not yet read as a pandas DataFrame, with the columns of `rnnp predict`."""
        return as_frame(*tabulated(self, self.top_k, str))


def predict_photos(
    model: PhotoModel | StrPath,
    paths: Photos,
    *,
    top_k: int = 1,
    device: str = "auto",
    review: StrPath | None = None,
    overwrite: bool = False,
) -> Answers:
    """Yield an answer per photo, about a thousand at a time.

    A photo whose label a person checked for this model gets that label, with a confidence of 1,
    also after it was saved again. One that they dropped gets none.

    Args:
        model: A model, or the file that holds it.
        paths: Photos in any form that `embed_photos` takes, and folders to search at any depth.
            Or feature files, if the model was fitted on one.
        top_k: How many classes to name per photo, at most.
        device: Where the backbone runs, as for `audit_photos`.
        review: A page to review the answers on. It is written after the last of them.
        overwrite: Whether to replace that page if it exists.
    """
    require_count("--top-k", top_k)
    given = as_photos(paths)
    files = [photo for photo in given if isinstance(photo, Path)]
    if review is not None and len(files) < len(given):
        raise InputError("A review saves each photo's path: give files, or leave out `review`.")
    features = FeatureFiles.among(files)
    photos = _each_photo(given, features)
    loaded = as_model(model)
    features.require_match(loaded.encoder, loaded.path)
    answered = answer_each(loaded, photos, features, top_k, device, previews=review is not None)
    answered = _unless_none_is_readable(answered, len(photos))
    answers: Iterator[Answer] = (answer for answer, _ in answered)
    if review is not None:
        answers = _reviewed(answered, loaded, files, Path(review), overwrite)
    return Answers(answers, min(top_k, len(loaded.classes)))


def _each_photo(given: Sequence[Photo], features: FeatureFiles) -> Sequence[Photo]:
    """List the photos, with those in any folders, or else the feature files' rows."""
    files = [photo for photo in given if isinstance(photo, Path)]
    if features:
        require_photos(files)
        if sum(map(is_feature_file, files)) < len(given):
            raise features.not_with("photos")
        return [*features.rows]
    if len(files) == len(given):
        return find_unlabelled(files)
    return [
        photo
        for each in given
        for photo in (find_unlabelled([each]) if isinstance(each, Path) else [each])
    ]


Answered = Iterator[tuple[Answer, Embedded | None]]


def answer_each(
    model: PhotoModel,
    photos: Sequence[Photo],
    features: FeatureFiles,
    top_k: int,
    device: str,
    *,
    previews: bool,
) -> Answered:
    """Yield each photo's answer, and what was computed of it if it is readable."""
    decided = model.examples.where(model.examples.checked | model.examples.is_kept_out)
    # The model knows those photos, and its pile, by a hash that is made with the preview.
    previews = previews or len(decided) > 0 or len(model.pile) > 0
    embedded = features.outcomes(photos, model.encoder, previews=previews, device=device)
    outcomes = zip(photos, embedded, strict=True)
    while turn := list(islice(outcomes, ROWS_PER_TURN)):
        readable = [found for _, found in turn if not isinstance(found, str)]
        answers = _answers(model, decided, readable, top_k)
        for photo, outcome in turn:
            path = photo if isinstance(photo, Path) else None
            if isinstance(outcome, str):
                row = features.rows.get(path) if path else None
                yield Answer(path, note=f"{UNREADABLE}: {outcome}", row=row), row
            else:
                row = outcome if isinstance(outcome, FeatureRow) else None
                yield replace(next(answers), path=path, row=row), outcome


def _answers(
    model: PhotoModel, decided: ExampleSet, photos: Sequence[Embedded], top_k: int
) -> Iterator[Answer]:
    """Yield each photo's answer, without its path. `decided` are the checked or dropped rows."""
    features = np.array([photo.features for photo in photos])
    hashes, classifier = hashes_of(photos), model.classifier
    if len(decided) and not model.encoder.has_backbone:
        # Comparing with every example is slow, so only rows near a decided one are compared.
        near = decided.hashes_as_known(features, hashes) != hashes
        hashes[near] = model.examples.hashes_as_known(features[near], hashes[near])
    rows = decided.find_same(features, hashes) if len(decided) else np.full(len(photos), -1)
    guessed = model.chances(features, hashes)
    query, *guesses = map(torch.from_numpy, (features, guessed, classifier.familiarity(features)))
    checked = model.checked_photos(near=features)
    confidence, familiar = checked.overrule(query, *guesses)
    # Among classes of equal confidence, as beside a checked label, the model's chances decide.
    best = (2 * confidence.double() + guesses[0]).topk(min(top_k, len(classifier.classes_))).indices
    names = classifier.classes_[best.numpy()]
    is_sure = sureness(confidence, familiar) >= classifier.threshold
    judged = names, confidence.gather(1, best), familiar, is_sure, checked.find(query), rows
    for ranked, chances, familiarity, sure, original, row in zip(
        *(each.tolist() for each in judged), strict=True
    ):
        labels = tuple(ranked)
        if row < 0:
            note = NO_CLASS if familiarity < FAMILIAR else COPY if original >= 0 else ""
            if familiarity < FAMILIAR:
                labels, chances = (NONE, *labels)[:top_k], [1 - familiarity, *chances][:top_k]
            more = {"sure": sure, "nearest": ranked[0]}
            yield Answer(None, labels, tuple(chances), note, familiarity, **more)
        elif decided.records[row].dropped:
            yield Answer(None, note=DROPPED, checked=True)
        else:
            label = decided.records[row].label
            labels = (label, *(other for other in labels if other != label))[: len(labels)]
            confidences = (1.0, *[0.0] * (len(labels) - 1))
            fits = label != NONE
            yield Answer(None, labels, confidences, CHECKED, float(fits), checked=True, sure=fits)


def _unless_none_is_readable(answered: Answered, photos: int) -> Answered:
    """Pass the answers on, but refuse a short list in which no photo is readable."""
    first = list(islice(answered, ROWS_PER_TURN))
    if len(first) == photos and all(each.note.startswith(UNREADABLE) for each, _ in first):
        (answer, _), *_ = first
        where = answer.id or answer.path or "the first"
        raise InputError(f"No photo is readable: check the files ({where}: {answer.note}).")
    yield from first
    yield from answered


def _reviewed(
    answered: Answered, model: PhotoModel, sources: Sequence[Path], page: Path, overwrite: bool
) -> Iterator[Answer]:
    """Pass the answers on, and write their review page after the last."""
    pile = Pile(model, sources)
    with reserved([page], inputs_to_predict(model.path, sources), overwrite):
        for answer, embedded in answered:
            pile.add(answer.entry(embedded))
            yield answer
        pile.write(page)


def write_answers(table: Path, answers: Iterable[Answer], top_k: int) -> None:
    """Write a row for each answer as it comes, with paths relative to `table`."""
    write_table(table, *tabulated(answers, top_k, speller(table)))


def tabulated(
    answers: Iterable[Answer], top_k: int, spell: Callable[[Path], str]
) -> tuple[list[str], Iterator[list[str | float]]]:
    """Return the header and the rows of a table of answers. `spell` turns a path into a cell."""
    ranks = ["", *(f"_{rank}" for rank in range(2, top_k + 1))]
    ranked = [name + rank for rank in ranks for name in ("label", "confidence")]

    def row(answer: Answer) -> list[str | float]:
        pairs = zip(answer.labels, (round(chance, 4) for chance in answer.confidences), strict=True)
        cells: list[Any] = [*chain(*pairs), *[""] * len(ranked)][: len(ranked)]
        familiarity = "" if answer.familiarity is None else round(answer.familiarity, 4)
        naming = naming_cells(answer.path, answer.row, spell).values()
        return [*naming, *cells, familiarity, answer.note, answer.sure]

    first = [*islice(rest := iter(answers), 1)]
    naming = naming_cells(None, first[0].row if first else None, spell)
    return [*naming, *ranked, "familiarity", "note", "sure"], map(row, chain(first, rest))
