"""A model's accuracy on labelled photos that it has not seen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from rnnp.errors import InputError, some
from rnnp.estimator.cross_validation import Scores
from rnnp.labels.names import NONE, require_distinct
from rnnp.labels.sources import Skipped, with_classes
from rnnp.labels.table import DROPPED, TableLayout
from rnnp.nets.samples import turns
from rnnp.photos.collection import Collection, Sources, unreadable
from rnnp.photos.embedding.feature_rows import id_of
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.model import PhotoModel, as_model
from rnnp.util.arguments import StrPath

# Why a photo is not scored.
SEEN, UNKNOWN = "the model was fitted on it", "the model has no such class"
NO_LABEL, OF_NO_CLASS = "no label", "of none of the classes"
RELATED = "the model was fitted on a copy of it, or on its burst"
REPEATED = "a burst, or the copies of a photo, count once"


@dataclass(frozen=True)
class HeldOut(Scores):
    """Scores on photos that the model has not seen, and the files that were not scored."""

    skipped: list[Skipped]
    noun: str = "photo"  # Or "row", of a feature file.


def score_photos(
    model: PhotoModel | StrPath,
    photos: Sources,
    *,
    device: str = "auto",
    root: StrPath | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
) -> HeldOut:
    """Compare the model's answers with the photos' labels. The arguments are `audit_photos`'s.

    Photos that the model was fitted on are left out, and so are copies of them and the photos of
    classes that it lacks. Of a burst, or of copies, one photo counts.
    """
    collection = Collection.of(photos, TableLayout(root, path_column, label_column))
    if collection.model_files:
        raise InputError(
            f"{collection.model_files[0]} is a model: give one model, then labelled photos."
        )
    collection.require_labels()
    model = as_model(model)
    collection.features.require_match(model.encoder, model.path)
    classes, noun = set(model.classes), model.encoder.noun
    labels = {photo.label for photo in with_classes(collection.records)}
    require_distinct(classes | labels)
    if classes.isdisjoint(labels):
        raise InputError(
            f"The {noun}s' classes ({some(labels)}) are none of the model's ({some(classes)}): "
            "name the folders or the labels as they were named for `rnnp fit`."
        )
    known, others = {}, []
    for path, record in collection.records.items():
        if record.has_class and record.label in classes:
            known[path] = record
        else:
            reason = {"": NO_LABEL, NONE: OF_NO_CLASS}.get(record.label, UNKNOWN)
            others.append(Skipped(path, record.label, DROPPED if record.dropped else reason))
    readable, skipped = collection.read(known, model.encoder, device)
    if not readable:
        raise unreadable("No photo is readable", skipped)

    examples = collection.examples(readable, [model.examples])
    reasons = _why_not_held_out(model, examples)
    if all(reasons):
        raise InputError(
            f"The model was fitted on all of these {noun}s, or on copies of them, so they can't "
            "test it: give others, or read the cross-validated accuracy that `rnnp fit` prints."
        )
    scored: dict[tuple[int, str], int] = {}
    for row, (path, label) in enumerate(zip(readable, examples.labels, strict=True)):
        if reasons[row]:
            skipped.append(Skipped(path, label, reasons[row]))
        elif scored.setdefault((examples.groups[row], label), row) != row:
            skipped.append(Skipped(path, label, REPEATED))
    counts: Counter[tuple[str, str]] = Counter()
    for turn in _in_turns(examples, np.array([*scored.values()])):
        answers = model.classifier.classes_[model.chances(turn.features, turn.hashes).argmax(1)]
        counts.update(zip(turn.labels, answers, strict=True))
    rows = collection.features.rows
    left_out = [replace(each, id=id_of(rows.get(each.path))) for each in skipped + others]
    return HeldOut(counts, left_out, noun)


def _in_turns(examples: ExampleSet, rows: np.ndarray) -> Iterator[ExampleSet]:
    """The examples at these rows, so few at a time that their chances take little memory."""
    return (examples.where(rows[turn]) for turn in turns(len(rows)))


def _why_not_held_out(model: PhotoModel, photos: ExampleSet) -> list[str]:
    """For each photo, why it can't test the model. Empty if it can."""
    fitted = model.examples.where(model.examples.labels != "")
    is_same = fitted.find_same(photos.features, photos.hashes) >= 0
    is_dropped = np.isin(photos.hashes, model.examples.hashes[model.examples.is_kept_out])
    is_seen = is_same
    if model.encoder.has_backbone:  # Only photos have near-copies and bursts.
        # A copy of a corrected photo may lie under its old label, where classmates don't find it.
        originals = [
            model.checked_near(turn.features).find(torch.from_numpy(turn.features))
            for turn in _in_turns(photos, np.arange(len(photos)))
        ]
        is_seen = is_same | (torch.cat(originals).numpy() >= 0) | (fitted.find_related(photos) >= 0)
    is_related = np.isin(photos.groups, photos.groups[is_seen])
    return np.select([is_same, is_dropped, is_related], [SEEN, DROPPED, RELATED], "").tolist()
