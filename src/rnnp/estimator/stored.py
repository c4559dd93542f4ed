"""What a classifier has learned, and its form as named tensors.

A tensor's name is its path through the fields of `Fit`, such as `evidence.pile.lesson.dual`. Only
the types in those fields are ever rebuilt, so stored data can't run code.
"""

from collections.abc import Mapping
from functools import cache
from itertools import count, takewhile
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import numpy as np
import torch
from torch import Tensor

from rnnp.estimator.beliefs import Beliefs
from rnnp.estimator.strangers import Strangeness
from rnnp.testers.evidence.combining import Evidence
from rnnp.testers.evidence.pile import bundled_network
from rnnp.testers.sieve.queries import Classes
from rnnp.util.fingerprint import fingerprint

FORMAT = 4  # Raise this when a field of `Fit` changes, or comes to mean something else.


class Fit(NamedTuple):
    offset: np.ndarray  # [dim]: see `far_offset`.
    evidence: Evidence
    classes: Classes | None  # Sieve's head. Any other tester's is a function, and is not stored.
    strangeness: Strangeness
    beliefs: Beliefs  # About the examples.
    pile_chances: np.ndarray  # [pile, classes]
    questions: np.ndarray  # [pile]
    misnamed: np.ndarray  # [misnamed classes, 2]: each one, and the class that it resembles or -1.


@cache
def version() -> str:
    """Name the engine. A fit from another one is of no use, and its examples are fitted again."""
    weights = bundled_network(torch.float32, torch.device("cpu")).state_dict()
    return f"{FORMAT}-{fingerprint(*(each.numpy() for each in weights.values()))}"


def named_tensors(value: Any, path: tuple[str, ...] = ()) -> dict[str, Tensor]:
    """Flatten a `Fit`. A part that is None is left out."""
    if value is None:
        return {}
    if not isinstance(value, tuple):
        return {".".join(path): torch.as_tensor(value).contiguous()}
    names = getattr(value, "_fields", map(str, range(len(value))))
    parts = (named_tensors(part, (*path, name)) for name, part in zip(names, value, strict=True))
    return {name: tensor for part in parts for name, tensor in part.items()}


def from_named_tensors(tensors: Mapping[str, Tensor], kind: Any = Fit, path: str = "") -> Any:
    """Rebuild what `named_tensors` flattened, by the types of `kind`'s fields."""

    def has(name: str) -> bool:
        return any(key == name or key.startswith(f"{name}.") for key in tensors)

    def part(kind: Any, name: object) -> Any:
        return from_named_tensors(tensors, kind, f"{path}.{name}".removeprefix("."))

    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
        return from_named_tensors(tensors, kind, path) if has(path) else None
    if get_origin(kind) is tuple:
        numbers = takewhile(lambda number: has(f"{path}.{number}"), count())
        return tuple(part(get_args(kind)[0], number) for number in numbers)
    if issubclass(kind, tuple):
        return kind(*(part(field, name) for name, field in kind.__annotations__.items()))
    tensor = tensors[path]
    return tensor if kind is Tensor else tensor.numpy() if kind is np.ndarray else kind(tensor)
