"""A split's features, and the `.npz` file that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnp.errors import InputError
from rnnp.labels.feature_file import (
    FORMAT,
    checked_column,
    checked_values,
    read_arrays,
    without_blanks,
)
from rnnp.labels.names import GAP, marks_gaps
from rnnp.nets.frame import far_offset
from rnnp.util.arguments import StrPath
from rnnp.util.files import atomic_write
from rnnp.util.fingerprint import fingerprint


@dataclass(frozen=True)
class Features:
    """The features of a split's images, with their classes."""

    values: Tensor  # [images, dim], float32.
    labels: np.ndarray  # [images]: each one's true class, as a position in `classes`.
    classes: tuple[str, ...]
    fingerprint: str  # A hash of the images if we embedded them, or else of the file's arrays.
    given_labels: np.ndarray | None = None  # Real noisy labels, with -1 for none of the classes.

    @property
    def dim(self) -> int:
        return self.values.shape[1]

    def to(self, device: torch.device) -> "Features":
        return replace(self, values=self.values.to(device))

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Return the features, [..., dim], for row numbers of shape [...]."""
        return self.values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def of_classes(self, chosen: np.ndarray) -> "Features":
        """Keep the classes at these ascending positions. A given label of any other becomes -1."""
        rows = np.flatnonzero(np.isin(self.labels, chosen))
        position = np.full(len(self.classes) + 1, -1)  # A given label of -1 reads the last entry.
        position[chosen] = range(len(chosen))
        return Features(
            self.values[rows],
            position[self.labels[rows]],
            tuple(self.classes[number] for number in chosen),
            fingerprint(self.fingerprint, chosen),
            None if self.given_labels is None else position[self.given_labels[rows]],
        )


def read_features(path: StrPath) -> Features:
    """Read the arrays `features` and `labels`, and `given_labels` if it is there."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file at {path}: set data.path to an .npz file of features.")
    return features_of(read_arrays(path, ["features", "labels"], ["given_labels"]), str(path))


def features_of(arrays: Mapping[str, np.ndarray], origin: str) -> Features:
    """Check and wrap the arrays of a feature file. Messages call their source `origin`."""
    values = without_blanks(f"`features` in {origin}", checked_values(origin, arrays["features"]))
    names, labels = np.unique(_checked_labels(origin, arrays, "labels"), return_inverse=True)
    if GAP in names.tolist() and marks_gaps(names, "save the labels as strings"):
        raise InputError(f"`labels` in {origin} holds -1: leave out the rows that have no class.")
    given = None
    if "given_labels" in arrays:
        given_names = _checked_labels(origin, arrays, "given_labels")
        if unknown := set(given_names.tolist()) - {*names.tolist(), "", GAP}:
            raise InputError(
                f"{origin} has the given label {unknown.pop()!r}, which is not among `labels`: "
                "name the classes the same way in both."
            )
        given = np.where(np.isin(given_names, names), np.searchsorted(names, given_names), -1)
    return Features(
        torch.from_numpy(values - far_offset(values)),
        labels,
        tuple(map(str, names)),
        fingerprint(values, labels, given),
        given,
    )


def write_features(
    path: StrPath, features: Features, dtype: type = np.float32, files: Sequence[str] | None = None
) -> None:
    """Write a feature file. A given label that is none of the classes becomes the empty string."""
    names = np.array([*features.classes, ""])
    arrays: dict[str, Any] = {
        "features": features.values.numpy().astype(dtype),
        "labels": names[features.labels],
    }
    if features.given_labels is not None:
        arrays["given_labels"] = names[features.given_labels]
    if files is not None:
        arrays["files"] = np.array(files)
    with atomic_write(Path(path)) as file:
        np.savez_compressed(file, format=FORMAT, **arrays)


def _checked_labels(origin: str, arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    labels = checked_column(origin, arrays, name)
    if (labels != labels).any():
        raise InputError(f"`{name}` in {origin} holds NaN: give one class for each row.")
    return labels
