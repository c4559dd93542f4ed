"""Seeding the global generators, and naming what a run computed with."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version

import numpy as np
import torch


def seed_generators(seed: int) -> None:
    """Seed PyTorch, NumPy and Python, since a user's part may draw from any of them."""
    # `torch.manual_seed` is slow without a GPU: it records the call stack for each missing kind.
    (torch if _has_accelerator() else torch.default_generator).manual_seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


@cache  # PyTorch would otherwise look for the driver's library again at every batch of a test.
def _has_accelerator() -> bool:
    return torch.accelerator.is_available()


@contextmanager
def generators_kept() -> Iterator[None]:
    """Restore the global generators afterwards, so that the caller's own draws don't change."""
    of_numpy, of_python = np.random.get_state(), random.getstate()  # noqa: NPY002
    in_use = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(in_use):
            yield
    finally:
        np.random.set_state(of_numpy)  # noqa: NPY002
        random.setstate(of_python)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def package_version() -> str:
    return version("rnnp")
