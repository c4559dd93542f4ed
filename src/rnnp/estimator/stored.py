"""A fitted classifier as JSON and tensors, so that it can be loaded without fitting it again.

Only the types and functions in `PARTS` are ever rebuilt, so stored data can't run code of its own.
The result is a shortcut and no more: where it can't be written or read, fit the examples again.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor, nn

from rnnp.episode import Head, identity
from rnnp.estimator import checked, familiarity, judge, queries, unlabelled
from rnnp.estimator.classifier import FewShotClassifier, build_tester
from rnnp.nets import frame
from rnnp.testers import lda, linear, nnp, ridge
from rnnp.testers.evidence import combining, names, pile, views
from rnnp.testers.sieve.blocks import answer_each
from rnnp.testers.sieve.calibration import Calibration
from rnnp.testers.sieve.landmarks import Landmarks, LinearHead
from rnnp.testers.sieve.queries import Classes
from rnnp.testers.sieve.similarities import Anchors, Lengths
from rnnp.util.fingerprint import fingerprint

# The named tuples, dataclasses and functions that a fitted classifier may hold.
PARTS: tuple[Callable[..., Any], ...] = (
    *(Head, identity, frame.Centred, frame.Normalised),
    *(checked._joined_logits, judge._detached, queries._one_by_one),
    *(familiarity.Familiarity, familiarity.Norms, unlabelled.Questions),
    *(combining.Answerer, combining.Reader, names.Names, views.Blend, views.View),
    *(pile.Pile, pile.Settings),
    *(Anchors, Classes, Lengths, Calibration, Landmarks, LinearHead, answer_each),
    *(lda._logits, linear._logits, nnp._logits, ridge._logits),
)
# All that `fit` sets.
ATTRIBUTES = (
    *("n_features_in_", "classes_", "support_", "given_", "checked_", "groups_", "strangers_"),
    *("offset_", "tester_", "adapter_", "head_", "reader_", "familiarity_"),
    *("label_quality_", "flagged_", "suggested_labels_", "example_familiarity_", "misnamed_"),
    *("unlabelled_", "unlabelled_proba_", "questions_"),
)
# Raise this when a stored value changes its meaning. A change to the attributes, or to the parts'
# names, fields or arguments, is noticed without it.
REVISION = 1

_BY_NAME = {f"{part.__module__}.{part.__qualname__}": part for part in PARTS}
_NAMES = {part: name for name, part in _BY_NAME.items()}
_FIELDS = {name: [*inspect.signature(part).parameters] for name, part in _BY_NAME.items()}
VERSION = fingerprint(REVISION, ATTRIBUTES, _FIELDS)


class StoredFit(NamedTuple):
    version: str
    attributes: dict[str, Any]  # As JSON. It refers to the tensors by their names.
    tensors: dict[str, Tensor]


def stored_fit(fitted: FewShotClassifier, features: np.ndarray) -> StoredFit | None:
    """All that `fit` learned, or None if the tester's head holds something outside `PARTS`.

    The caller stores `features`, [rows, dim], and the weights of the tester and the adapter.
    Arrays that consist of such rows, as the examples do, are stored as row numbers.
    """
    writer = _Writer(_modules(fitted.tester_, fitted.adapter_), features)
    try:
        attributes = {name: writer.write(getattr(fitted, name)) for name in ATTRIBUTES}
    except _UnknownPartError:
        return None
    return StoredFit(VERSION, attributes, writer.tensors)


def restored_fit(
    classifier: FewShotClassifier, stored: StoredFit, features: np.ndarray
) -> FewShotClassifier | None:
    """A fitted copy of `classifier`, or None if this version of rnnp can't use what was stored."""
    if stored.version != VERSION:
        return None
    fitted = clone(classifier)
    modules = _modules(build_tester(fitted.tester, fitted.tester_params), fitted.adapter)
    reader = _Reader(modules, features, stored.tensors)
    try:
        vars(fitted).update({name: reader.read(stored.attributes[name]) for name in ATTRIBUTES})
        # Parts that don't belong together must fail here, where the examples can replace them.
        fitted.predict(features[:1])
        fitted.familiarity(features[:1])
    except (AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError):
        return None
    return fitted


class _UnknownPartError(Exception):
    pass


class _Writer:
    """Turns a value into JSON. All but a plain value becomes a list that starts with its kind."""

    def __init__(self, modules: nn.Module, features: np.ndarray) -> None:
        self.modules, self.features = modules, features
        self.tensors: dict[str, Tensor] = {}
        # By their address. Each tensor is kept, so that no other can take its address.
        self._written: dict[tuple[int, int, torch.dtype], tuple[str, Tensor]] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return ["scalar", self.write(np.asarray(value))]
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, Tensor):
            # Sums are rounded in the order of the memory, so the same answers need the same layout.
            layout = [*value.shape], [*value.stride()], value.storage_offset()
            return ["tensor", self._memory_of(value), *layout]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            words, numbers = np.unique(value, return_inverse=True)
            return ["words", value.dtype.str, self.write(words.tolist()), self.write(numbers)]
        if isinstance(value, np.ndarray):
            return ["array", self.write(torch.from_numpy(np.require(value, None, ["C", "W"])))]
        if isinstance(value, nn.Module):
            return ["module", self._path_of(value), str(_dtype_of(value))]
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self.write, value)]
        if type(value) is dict:
            return ["dict", *map(self.write, value.items())]
        if type(value) is partial:
            return ["partial", *map(self.write, (value.func, value.args, value.keywords))]
        if inspect.isfunction(value) and value in _NAMES:
            return ["function", _NAMES[value]]
        if type(value) in _NAMES:
            keys = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
            return ["record", _NAMES[type(value)], *(self.write(getattr(value, k)) for k in keys)]
        raise _UnknownPartError(value)

    def _memory_of(self, tensor: Tensor) -> str:
        """The name of the memory that a tensor is a view of. Views of one memory share it."""
        memory = tensor.new_empty(0).set_(tensor.untyped_storage())
        if (key := (memory.data_ptr(), len(memory), memory.dtype)) not in self._written:
            rows = self._as_rows(memory.numpy())
            name = f"{'values' if rows is None else 'rows'}.{len(self.tensors)}"
            self.tensors[name] = memory if rows is None else torch.tensor(rows)
            self._written[key] = name, memory
        return self._written[key][0]

    def _as_rows(self, values: np.ndarray) -> list[int] | None:
        """The rows of the features that make up these values, if there are such."""
        width = self.features.shape[1]
        if values.dtype != self.features.dtype or not len(values) or len(values) % width:
            return None
        try:
            return [self._row_numbers[sha256(row).digest()] for row in values.reshape(-1, width)]
        except KeyError:
            return None

    @cached_property
    def _row_numbers(self) -> dict[bytes, int]:
        return {sha256(row.tobytes()).digest(): n for n, row in enumerate(self.features)}

    def _path_of(self, module: nn.Module) -> str:
        """Where the module is in the tester or the adapter. It may be a copy in another dtype."""
        for is_match in lambda each: each is module, partial(_has_same_weights, module):
            for path, each in self.modules.named_modules():
                if is_match(each):
                    return path
        raise _UnknownPartError(module)


class _Reader:
    """Rebuilds what `_Writer` wrote."""

    def __init__(
        self, modules: nn.Module, features: np.ndarray, tensors: Mapping[str, Tensor]
    ) -> None:
        @cache
        def memory(name: str) -> Tensor:
            if not name.startswith("rows."):
                return tensors[name]
            is_all = torch.equal(tensors[name], torch.arange(len(features)))
            return torch.from_numpy(features)[... if is_all else tensors[name]].flatten()

        @cache
        def modules_in(dtype: str) -> nn.Module:
            return copy.deepcopy(modules).to("cpu", _DTYPES[dtype]).eval()

        self._memory, self._modules_in = memory, modules_in

    def read(self, written: Any) -> Any:
        match written:
            case ["scalar", array]:
                return self.read(array)[()]
            case ["tensor", name, shape, stride, offset]:
                return self._memory(name).as_strided(shape, stride, offset)
            case ["words", dtype, words, numbers]:
                return np.array(self.read(words), dtype)[self.read(numbers)]
            case ["array", tensor]:
                return self.read(tensor).numpy()
            case ["module", path, dtype]:
                return self._modules_in(dtype).get_submodule(path)
            case ["list" | "tuple" | "dict" as kind, *items]:
                return {"list": list, "tuple": tuple, "dict": dict}[kind](map(self.read, items))
            case ["partial", function, arguments, keywords]:
                return partial(self.read(function), *self.read(arguments), **self.read(keywords))
            case ["function", name] if inspect.isfunction(_BY_NAME[name]):
                return _BY_NAME[name]
            case ["record", name, *values] if inspect.isclass(_BY_NAME[name]):
                return _BY_NAME[name](*map(self.read, values))
            case None | bool() | int() | float() | str():
                return written
        raise ValueError(written)


_DTYPES = {str(dtype): dtype for dtype in (torch.float32, torch.float64)}


def _modules(tester: nn.Module, adapter: nn.Module | None) -> nn.Module:
    return nn.ModuleDict({"tester": tester} | ({} if adapter is None else {"adapter": adapter}))


def _dtype_of(module: nn.Module) -> torch.dtype:
    dtypes = (each.dtype for each in module.state_dict().values() if each.is_floating_point())
    return next(dtypes, torch.float32)


def _has_same_weights(module: nn.Module, original: nn.Module) -> bool:
    if type(module) is not type(original):
        return False
    ours, theirs = module.state_dict(), original.state_dict()
    is_alike = bool(ours) and ours.keys() == theirs.keys()
    return is_alike and all(torch.equal(ours[key], theirs[key].to(ours[key])) for key in ours)
