"""`data=features`: features that were made elsewhere."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnnp.data.datasets import DataSource
from rnnp.data.features import Features, read_features
from rnnp.errors import InputError
from rnnp.labels.feature_file import read_arrays
from rnnp.util.arguments import StrPath
from rnnp.util.fingerprint import fingerprint

VAL_SHARE = 0.2  # Without `val_path`, training validates on this share of the classes.


@dataclass(frozen=True)
class FeatureFile(DataSource):
    """A file of features. Training validates on `val_path`, or else on some of `path`'s classes."""

    path: StrPath | None = None
    val_path: StrPath | None = None
    name: str = "features"

    @property
    def has_images(self) -> bool:
        return False

    def check(self) -> None:
        if not self.path:
            raise InputError("data=features needs a file: add data.path=FILE.npz.")
        for key, path in ("path", self.path), ("val_path", self.val_path):
            if path and not Path(path).is_file():
                raise InputError(
                    f"There is no file at {path}: set data.{key} to an .npz file of features."
                )

    def files(self, split: str) -> list[str] | None:
        with suppress(InputError):  # The array `files` is optional.
            arrays = read_arrays(Path(str(self.path)), ["labels", "files"])
            if arrays["files"].shape == (len(arrays["labels"]),):
                return arrays["files"].astype(str).tolist()
        return None

    def whole(self) -> Features:
        self.check()
        return read_features(str(self.path))

    def validation(self) -> Features:
        """Read `val_path`, and refuse features that can't validate those of `path`."""
        whole, val = self.whole(), read_features(str(self.val_path))
        if val.dim != whole.dim:
            raise InputError("data.path and data.val_path differ in width: use one backbone.")
        if val.fingerprint == whole.fingerprint:
            raise InputError(
                "data.val_path holds the same features as data.path: leave it out, or give it "
                "other classes."
            )
        return val

    def training_splits(self, fewest: int, remedy: str = "lower ways") -> dict[str, Features]:
        """Return `train` and `val`. With no `val_path`, each gets `fewest` classes or more."""
        whole = self.whole()
        if self.val_path:
            return {"train": whole, "val": self.validation()}
        held_out = max(round(VAL_SHARE * len(whole.classes)), fewest)
        if len(whole.classes) < held_out + fewest:
            raise InputError(
                f"{self.path} has {len(whole.classes)} classes, too few to hold out {held_out} for "
                f"validation: {remedy}, or add data.val_path=FILE.npz."
            )
        order = np.argsort([fingerprint(name) for name in whole.classes])
        shares = {"train": order[held_out:], "val": order[:held_out]}
        return {split: whole.of_classes(np.sort(share)) for split, share in shares.items()}
