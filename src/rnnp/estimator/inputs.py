"""Checking what a caller gives a `FewShotClassifier`, and bringing it to one form."""

from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import normalize
from torch import Tensor, bfloat16, half

from rnnp.errors import InputError
from rnnp.labels.names import GAP, marks_gaps
from rnnp.labels.votes import numbered_votes
from rnnp.util.console import say_once

Votes = Sequence[Sequence[tuple[Any, Any]]]  # For each example, its (label, worker) pairs.


def untensored(values: Any) -> Any:
    """Turn a tensor into an array, whatever its device, gradient or precision."""
    if not isinstance(values, Tensor):
        return values
    values = values.detach().cpu()
    return (values.float() if values.dtype in (bfloat16, half) else values).numpy()


def labels_and_mask(labels: ArrayLike | None) -> tuple[Any, np.ndarray]:
    """Return the labels, and a mask of the rows that have one, and not -1 for none.

    Other gaps, and numbers among text, are refused before NumPy makes classes of them.
    """
    if labels is None:  # scikit-learn has its own words for this.
        return None, np.ones(0, bool)
    given = np.asarray(labels := untensored(labels), object)
    values = given.ravel().tolist()
    if missing := [row for row, value in enumerate(values) if _is_missing(value)]:
        raise InputError(
            f"y has no label for {len(missing)} of the examples (None or NaN), the first in row "
            f"{missing[0]}: leave those out of X and y, and give their features as `unlabelled`."
        )
    if str(GAP) in values:  # In an array of names, NumPy turns the number into this string.
        say_once('The string "-1" is read as a class. For no label, give the number -1 in a list.')
    is_labelled = given.ravel() != GAP
    if is_labelled.all() or not marks_gaps({*values}, "give the labels as strings"):
        is_labelled[:] = True
    kinds = {isinstance(value, str) for value in compress(values, is_labelled)}
    if len(kinds) > 1:
        raise InputError("y mixes text with other labels: make them all text, or all numbers.")
    return given if True in kinds and not is_labelled.all() else labels, is_labelled


def as_truth(labels: ArrayLike, classes: np.ndarray) -> np.ndarray:
    """Return a checked sample's labels as plain objects. Some of them must be classes."""
    truth = np.asarray(labels_and_mask(labels)[0], object).ravel()
    if {*truth}.isdisjoint(classes.tolist()):
        raise InputError(
            f"y has none of the classes, such as {classes.tolist()[0]!r}: spell its labels as "
            "they were spelled for `fit`."
        )
    return truth


def for_every_row(is_labelled: np.ndarray, values: np.ndarray, other: Any) -> np.ndarray:
    """Spread the examples' values over the rows of X. Rows with no label get `other`."""
    rows = np.empty(len(is_labelled), values.dtype)
    rows[is_labelled] = values
    if not is_labelled.all():
        rows[~is_labelled] = other
    return rows


def as_mask(checked: ArrayLike | None, examples: int) -> np.ndarray:
    mask = np.zeros(examples) if checked is None else np.asarray(untensored(checked))
    if mask.shape != (examples,) or not set(mask.tolist()) <= {False, True}:
        raise InputError(
            f"`checked` is not a mask: give True or False for each of the {examples} examples."
        )
    return mask.astype(bool)


def as_originals(
    labels: ArrayLike | None, classes: np.ndarray, checked: np.ndarray, strangers: int
) -> np.ndarray:
    """Number the earlier labels of the checked examples, then the strangers'. The rest are -1."""
    given = np.asarray([None] * len(checked) if labels is None else untensored(labels), object)
    if given.shape not in (checked.shape, (len(checked) + strangers,)):
        raise InputError(
            f"`original_labels` needs an entry for each of the {len(checked)} examples: "
            "give None for one that had no label before it was checked."
        )
    numbers = {name: number for number, name in enumerate(classes.tolist())}
    originals = np.full(len(checked) + strangers, -1)
    originals[: len(given)] = [numbers.get(label, -1) for label in given.tolist()]
    originals[: len(checked)][~checked] = -1
    return originals


def as_votes(votes: Votes | None, classes: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
    """Number the labelled rows' votes, as `numbered_votes` does."""
    if votes is None:
        return numbered_votes([], [])
    refusal = InputError(
        f"`votes` needs a list of (label, worker) pairs for each of the {len(is_labelled)} "
        f"examples, such as [({classes.tolist()[0]!r}, 'ann')]: give [] for one that has none."
    )
    try:
        cast = [
            each for each, is_kept in zip(untensored(votes), is_labelled, strict=True) if is_kept
        ]
        numbered = numbered_votes(cast, classes.tolist())
    except (TypeError, ValueError) as error:
        raise refusal from error
    if any(map(len, cast)) and not numbered.size:
        raise refusal
    return numbered


def as_groups(groups: ArrayLike, is_labelled: np.ndarray) -> np.ndarray:
    """Number the labelled rows' groups from 0, in the order in which they first appear."""
    examples = len(is_labelled)
    names = np.asarray(untensored(groups), object)
    if names.shape != (examples,) or any(map(_is_missing, names[is_labelled])):
        raise InputError(
            f"`groups` needs a number for each of the {examples} examples: "
            "give one that stands alone a number of its own."
        )
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names[is_labelled]])


def as_class_numbers(labels: ArrayLike | None, classes: np.ndarray, queries: int) -> np.ndarray:
    """Return the number of each query's class, from one label or one for each. None gives -1."""
    numbers = {name: number for number, name in enumerate(classes.tolist())} | {None: -1}
    given = np.asarray(untensored(labels), object)
    if given.shape not in ((), (queries,)) or not numbers.keys() >= {*given.ravel()}:
        raise InputError(f"`of_class` needs one of `classes_`, or one for each of {queries} rows.")
    return np.array([numbers[label] for label in np.broadcast_to(given, queries)])


def as_rows(rows: ArrayLike | None, examples: int, queries: int) -> np.ndarray:
    given = np.full(queries, -1) if rows is None else np.asarray(untensored(rows))
    is_whole = given.shape == (queries,) and given.dtype.kind in "iu"
    if not (is_whole and given.min() >= -1 and given.max() < examples):
        raise InputError(
            f"`leave_out` needs a row of the examples, or -1, for each of the {queries} rows."
        )
    return given


def as_views(views: Sequence[int] | None, width: int) -> tuple[int, ...]:
    if views is None:
        return (width,)
    widths = np.asarray(views, object).ravel().tolist()
    if (
        not all(isinstance(each, Integral) and int(each) > 0 for each in widths)
        or sum(widths) != width
    ):
        raise InputError(
            f"views={views} doesn't fit X: give the width of each of its blocks of columns, "
            f"as whole numbers that add up to {width}."
        )
    return tuple(map(int, widths))


def as_descriptions(
    descriptions: Mapping[Any, ArrayLike] | None, classes: np.ndarray, width: int
) -> np.ndarray | None:
    """Return [classes, width] vectors of length 1, or zero for a class with no description."""
    if descriptions is not None and not isinstance(descriptions, Mapping):
        raise InputError("`descriptions` must be a dict from each class's label to its vector.")
    if not descriptions:
        return None
    if not any(name in descriptions for name in classes.tolist()):
        key, label = next(iter(descriptions)), classes.tolist()[0]
        raise InputError(
            f"`descriptions` has none of the classes: its keys, such as {key!r}, "
            f"must be labels, such as {label!r}."
        )
    texts = np.zeros((len(classes), width))
    for row, name in enumerate(classes.tolist()):
        vector = np.asarray(untensored(descriptions.get(name, texts[row])))
        if (
            vector.shape != (width,)
            or vector.dtype.kind not in "fiu"
            or not np.isfinite(vector).all()
        ):
            raise InputError(
                f"The description of {name!r} is not in the space of the last view: "
                f"give a vector of {width} finite numbers, such as a text encoder's features."
            )
        texts[row] = vector
    return normalize(texts)


def within_range(features: np.ndarray) -> np.ndarray:
    """Refuse features that would overflow or vanish when a tester squares them."""
    largest, limit = float(np.abs(features).max()), float(np.finfo(features.dtype).max) ** 0.4
    if largest and not 1 / limit < largest < limit:
        raise InputError(f"Features of size {largest:.0e} can't be compared: scale them to near 1.")
    return features


def _is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN, or one of pandas' marks for a gap. Text never is."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
