"""Trying a model on labelled photos that it has not seen: its scores, and its promise."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnp.errors import InputError, some
from rnnp.estimator.copies import first_copies
from rnnp.estimator.cross_validation import Scores
from rnnp.estimator.promise import effective_sizes, errors_by_threshold, sureness
from rnnp.labels.names import NONE, require_distinct
from rnnp.labels.record import Record
from rnnp.labels.sources import Skipped, with_classes
from rnnp.labels.table import DROPPED, TableLayout
from rnnp.nets.samples import turns
from rnnp.photos.collection import Collection, Options, unreadable
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.frames import Sources, as_frame
from rnnp.photos.model import PhotoModel, as_model
from rnnp.photos.model_file import write_model
from rnnp.photos.outputs import reserved
from rnnp.util.arguments import StrPath, as_share
from rnnp.util.console import printable, say

# Why a photo is not scored.
SEEN, UNKNOWN = "the model was fitted on it", "the model has no such class"
NO_LABEL, OF_NO_CLASS = "no label", "of none of the classes"
RELATED = "the model was fitted on a copy of it, or on its burst or group"

UNCHECKED = "If those were left out for being hard, the promise is false: give each one its label."

SHARES = 0.25, 0.5, 0.75, 0.9, 1.0  # The error is reported with these shares answered.


class Cut(NamedTuple):
    """The result of giving only the answers that reach some confidence."""

    confidence: float
    share_answered: float
    error: float  # The share of those answers that are wrong.


@dataclass(frozen=True, repr=False)
class HeldOut(Scores):
    """Scores on photos that the model has not seen, and the files that were not scored.

    The accuracy leaves strangers out. In `cuts`, a stranger that gets a class is an error.
    """

    skipped: list[Skipped]
    noun: str = "photo"  # For a feature file, it is "row".
    cuts: list[Cut] = field(default_factory=list)  # Error against the share answered.
    sure: Cut | None = None  # The cut at the model's own threshold, if any answer reaches it.

    def __repr__(self) -> str:
        return f"<HeldOut accuracy of {self.accuracy:.1%} on {self.total:,} {self.noun}s>"

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of how often each `label` got each `answer`."""
        rows = ([*pair, count] for pair, count in sorted(self.counts.items()))
        return as_frame(["label", "answer", "count"], rows)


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

    Photos that the model was fitted on are left out, and so are copies of them. Every other photo
    counts, but a burst, a group or copies narrow the interval no more than one photo does.
    """
    layout = TableLayout(root, path_column, label_column)
    collection = Collection.of(photos, Options(device=device, layout=layout))
    model = _model_to_try(model, collection)
    tried, skipped = _held_out(model, collection, is_strict=False)
    answers, confidence = _best(model, tried)
    classes, is_wrong = {*model.classes}, answers != tried.labels
    counts = Counter(pair for pair in zip(tried.labels, answers, strict=True) if pair[0] in classes)

    def cut(threshold: float) -> Cut:
        answered = confidence >= threshold
        return Cut(threshold, float(answered.mean()), float(is_wrong[answered].mean()))

    thresholds, answered, _ = errors_by_threshold(confidence, is_wrong)
    places = np.unique(np.searchsorted(answered[:-1], np.multiply(SHARES, len(tried))))
    cuts = [*map(cut, thresholds[places].tolist())] if len(thresholds) else []
    own = model.classifier.threshold
    sure = cut(own) if (confidence >= own).any() else None
    worth = effective_sizes(tried.groups[[label in classes for label in tried.labels]])[-1]
    return HeldOut(counts, skipped, model.encoder.noun, cuts, sure, worth=float(worth))


def calibrate_photos(
    model: PhotoModel | StrPath,
    photos: Sources,
    output: StrPath | None = None,
    *,
    max_error: float | str = 0.02,
    device: str = "auto",
    root: StrPath | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
) -> PhotoModel:
    """Return a copy of the model that promises an error rate, and save it as `output` if given.

    At most `max_error` of its sure answers are wrong, 19 times in 20, for photos like these. They
    must be a random sample with right labels. Those of other classes count as strangers, and those
    that the model was fitted on don't count. The other arguments are `audit_photos`'s.
    """
    bound = as_share("--max-error", max_error)
    layout = TableLayout(root, path_column, label_column)
    collection = Collection.of(photos, Options(device=device, layout=layout))
    model = _model_to_try(model, collection)
    path = None if output is None else Path(output)
    inputs = collection.inputs | ({model.path: "is the model"} if model.path else {})
    with reserved([path], inputs, overwrite):
        sample, skipped = _held_out(model, collection, is_strict=True)
        for reason, count in Counter(each.reason for each in skipped).items():
            if reason == UNKNOWN:  # A misspelt folder would look like this.
                say(f"Took {count:,} of the sample for strangers ({reason})")
            elif reason != OF_NO_CLASS:
                warning = f". {UNCHECKED}" if reason in (NO_LABEL, DROPPED) else ""
                say(printable(f"Left out {count:,} of the sample ({reason}){warning}"))
        classifier = copy.copy(model.classifier)
        classifier.calibrate(sample.features, sample.labels, bound, groups=sample.groups)
        promised = replace(model, classifier=classifier, path=path)
        if path:
            write_model(path, promised)
    return promised


def _model_to_try(model: PhotoModel | StrPath, collection: Collection) -> PhotoModel:
    """Load the model, and refuse photos that can't test it before any of them is read."""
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
    return model


def _held_out(
    model: PhotoModel, collection: Collection, *, is_strict: bool
) -> tuple[ExampleSet, list[Skipped]]:
    """Return the photos that can test the model, and the files left out. Strangers are in both."""
    labelled = [path for path, record in collection.records.items() if record.label]
    readable, skipped = collection.read(labelled, model.encoder)
    if not readable:
        raise unreadable("No photo is readable", skipped)
    examples, classes = collection.examples(readable, [model.examples]), {*model.classes}
    if collection.features:
        # Here a group stays whole across the classes. Copies in two groups were drawn apart.
        copies = zip(readable, first_copies(examples.features).tolist(), strict=True)
        keys = [collection.features.rows[path].group or first for path, first in copies]
        numbers = {key: number for number, key in enumerate(keys)}
        examples = replace(examples, groups=np.array([numbers[key] for key in keys]))
    reasons = _why_not_held_out(model, examples, is_strict)
    strangers = []
    for path, label, reason in zip(readable, examples.labels, reasons, strict=True):
        if reason:
            skipped.append(collection.left_out(path, reason))
        elif label not in classes:
            strangers.append(collection.left_out(path, OF_NO_CLASS if label == NONE else UNKNOWN))
    if reasons.count("") == len(strangers):
        raise InputError(
            f"The model was fitted on all of these {model.encoder.noun}s, or on copies of them, so "
            "they can't test it: give others, or read the cross-validated accuracy that `rnnp fit` "
            "prints."
        )
    for path, record in collection.records.items():
        if not record.label:
            skipped.append(collection.left_out(path, DROPPED if record.dropped else NO_LABEL))
    return examples.where(np.array(reasons) == ""), skipped + strangers


def _best(model: PhotoModel, photos: ExampleSet) -> tuple[np.ndarray, np.ndarray]:
    """Return each photo's likeliest class, and its `sureness`."""

    def of(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        chances = model.chances(photos.features[rows], photos.hashes[rows])
        familiarity = torch.from_numpy(model.classifier.familiarity(photos.features[rows]))
        confidence = sureness(familiarity[:, None] * torch.from_numpy(chances), familiarity)
        return model.classifier.classes_[chances.argmax(1)], confidence.numpy()

    answers, confidence = map(np.concatenate, zip(*map(of, turns(len(photos))), strict=True))
    return answers, confidence


def _why_not_held_out(model: PhotoModel, photos: ExampleSet, is_strict: bool) -> list[str]:
    """Return, for each photo, the reason why it can't test the model, or "" if it can.

    A promise is about new photos, so `is_strict` also rules out the pile that the model learned
    from, and copies under any label.
    """
    known = model.examples
    fitted = known.where(~known.dropped if is_strict else known.labels != "")
    is_same = fitted.find_same(photos.features, photos.hashes) >= 0
    is_dropped = np.isin(photos.hashes, known.hashes[known.is_kept_out])
    is_seen = is_same
    if model.encoder.has_backbone:  # Only photos have near-copies and bursts.
        # A copy of a corrected photo may lie under its old label, where classmates don't find it.
        parts = (photos.features[rows] for rows in turns(len(photos)))
        originals = [model.checked_photos(part).find(torch.from_numpy(part)) for part in parts]
        is_seen = is_same | (torch.cat(originals).numpy() >= 0) | (fitted.find_related(photos) >= 0)
        if is_strict:
            ours, theirs = (s.with_records([Record("any")] * len(s)) for s in (fitted, photos))
            is_seen |= ours.find_related(theirs) >= 0
    is_related = np.isin(photos.groups, photos.groups[is_seen])
    return np.select([is_same, is_dropped, is_related], [SEEN, DROPPED, RELATED], "").tolist()
