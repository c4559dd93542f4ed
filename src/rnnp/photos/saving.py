"""`rnnp.save` and `rnnp.load`, which keep either kind of model in a safetensors file.

A `PhotoModel` has the format of model_file.py. That of a `FewShotClassifier` is here. It holds what
a pickle of the classifier would, but as tensors and JSON, so that opening it runs no code.
"""

import copy
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from rnnp.errors import InputError
from rnnp.estimator import FewShotClassifier
from rnnp.photos.model import PhotoModel
from rnnp.photos.model_file import (
    CLASSIFIER,
    is_classifier,
    load_weights,
    read_tensors,
    restored_tester,
    under,
    write_tensors,
)
from rnnp.photos.outputs import reserved
from rnnp.testers.own import choose_tester, stored_constructor
from rnnp.util.arguments import StrPath

FORMAT = 1
ARRAYS = (
    *("support_", "given_", "checked_", "groups_", "originals_", "votes_", "is_labelled_"),
    *("strangers_", "unlabelled_", "descriptions_"),
)
LISTS = ("classes_", "feature_names_in_")  # These arrays may hold text, so they are kept as JSON.
PLAIN = ("tester_params", "backbone_fingerprint", "views", "views_", "n_features_in_")


def save(model: FewShotClassifier | PhotoModel, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a fitted model, with any promise, as a file that is safe to pass on and to open."""
    if isinstance(model, PhotoModel):
        model.save(path, overwrite=overwrite)
        return
    tester, params = getattr(model, "tester_choice_", ("", None))
    if not (isinstance(model, FewShotClassifier) and isinstance(tester, str | type)):
        raise InputError(
            "Only a PhotoModel can be saved, or a FewShotClassifier whose tester is a name or a "
            "class. For a pipeline, save that step alone."
        )
    check_is_fitted(model, "fit_")
    state = {name: value for name, value in vars(model).items() if value is not None}
    state["tester_params"] = params
    engine, fit = model.stored_fit()
    metadata = {
        "format": FORMAT,
        "engine": engine,
        "tester": choose_tester(tester)[0],
        "adapts": model.adapter_ is not None,
        # These pass through JSON now, so that the checksum is of what will be read back.
        "plain": json.loads(json.dumps({name: state.get(name) for name in PLAIN}, default=_plain)),
        "lists": {n: [state[n].tolist(), state[n].dtype.str] for n in LISTS if n in state},
    }
    tensors = {name: torch.tensor(state[name]) for name in ARRAYS if name in state}
    tensors |= {f"fit.{name}": tensor for name, tensor in fit.items()}
    for part in {"tester_", "adapter_"} & state.keys():
        tensors |= state[part].state_dict(prefix=f"{part}.")
    with reserved([Path(path)], {}, overwrite):
        write_tensors(Path(path), CLASSIFIER, metadata, tensors)


def load(path: StrPath, *, adapter: nn.Module | None = None) -> Any:
    """Read the `FewShotClassifier` or the `PhotoModel` in a file. No code in it is run.

    If its tester is a class of your own, import that first. If it has an `adapter`, give a
    module of the same shape, and a copy of it takes the saved weights.
    """
    if not is_classifier(Path(path)):
        return PhotoModel.load(path)
    metadata, tensors = read_tensors(Path(path), CLASSIFIER, FORMAT)
    if metadata["adapts"] != (adapter is not None):
        needed = "a module of the same shape" if adapter is None else "none"
        raise InputError(f"`adapter` must be like that of the classifier in {path}: give {needed}.")
    state = metadata["plain"] | {"descriptions_": None, "descriptions": None}
    state |= {name: np.array(*listed) for name, listed in metadata["lists"].items()}
    state |= {name: tensors[name].numpy() for name in ARRAYS if name in tensors}
    if (texts := state["descriptions_"]) is not None:
        state["descriptions"] = dict(zip(state["classes_"].tolist(), texts, strict=True))
    if (adapter := copy.deepcopy(adapter)) is not None:
        adapter.to("cpu", tensors["support_"].dtype).eval()
        load_weights(adapter, under("adapter_.", tensors), "adapter")
    name, params = metadata["tester"], state["tester_params"] or {}
    tester = stored_constructor(name) if "." in name else name
    model = FewShotClassifier()
    model.__setstate__(
        state
        | {
            "tester": tester,
            "tester_choice_": (tester, state["tester_params"]),
            "tester_": restored_tester(name, under("tester_.", tensors), None, params),
            "views_": tuple(state["views_"]),
            "adapter": adapter,
            "adapter_": adapter,
            "_stored": (metadata["engine"], under("fit.", tensors)),
        }
    )
    return model


def _plain(value: object) -> Any:
    """Convert a setting that JSON does not know, or refuse it."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InputError(
        f"A {type(value).__name__} can't be saved among `tester_params`: use numbers and text, or "
        "a tester's class of your own that makes it."
    )
