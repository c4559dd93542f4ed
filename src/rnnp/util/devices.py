"""Which device can compute here, and what to call it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from rnnp.defaults import require_device_name
from rnnp.errors import InputError, require_choice
from rnnp.util.console import say_once

REINSTALL = "install a PyTorch that was built for it (https://pytorch.org/get-started/locally)"
PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")


def choose_device(name: str) -> torch.device:
    """Return the device that `--device` names. `auto` is a CUDA GPU that works, or else the CPU."""
    require_device_name(name)
    if name == "auto":
        works = torch.cuda.is_available() and not falls_back_to_cpu()
        return torch.device("cuda" if works else "cpu")
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"PyTorch finds no device {name} here: use --device cpu.")
    if device.type == "cuda":
        require_kernels(device.index or 0, "--device cpu")
    return device


def quickest_dtype(device: torch.device) -> torch.dtype:
    """Return the device's quickest type, or the one that RNNP_PRECISION names."""
    asked = os.environ.get("RNNP_PRECISION") or "auto"
    require_choice("RNNP_PRECISION", asked, PRECISIONS)
    if asked == "int8" and not has_onednn(device):
        raise InputError(
            f"RNNP_PRECISION=int8 needs an x86 CPU with AVX2, which the device {device} is not: "
            "unset it, or choose another --device."
        )
    if asked != "auto":
        return getattr(torch, asked)
    if device.type == "cpu":
        if cpu_has_bfloat16():
            return torch.bfloat16
        return torch.int8 if has_onednn(device) else torch.float32
    is_old = device.type == "cuda" and torch.cuda.get_device_capability(device) < (7, 0)
    return torch.float32 if is_old else torch.float16


def cpu_has_bfloat16() -> bool:
    """Whether this CPU has instructions for bfloat16. Assume not if PyTorch drops its test."""
    # oneDNN's public test is no use, as it also passes where they are only slowly emulated.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def has_onednn(device: torch.device) -> bool:
    """Whether the device is an x86 CPU for which oneDNN has quick kernels, in 32 bits and in 8."""
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available()


@contextmanager
def true_float32() -> Iterator[None]:
    """Within this block, float32 means all 32 bits on a CUDA GPU, as it does on a CPU.

    By default PyTorch rounds a convolution's inputs to TF32, which keeps three decimal digits.
    The setting is the whole process's, so threads that use this must take turns.
    """
    with ExitStack() as undo:
        for backend in torch.backends.cudnn, torch.backends.cuda.matmul:
            # A program that has set PyTorch's newer `fp32_precision` keeps what it chose.
            with suppress(RuntimeError):
                if backend.allow_tf32:
                    undo.callback(setattr, backend, "allow_tf32", True)
                    setattr(backend, "allow_tf32", False)  # noqa: B010 (mypy rejects the union)
        yield


def falls_back_to_cpu(gpu: int = 0) -> bool:
    """Whether there is a GPU that PyTorch cannot run on. If so, tell the user."""
    if fault := _missing_kernels(gpu):
        say_once(f"{fault}, so the CPU does the work. To use the GPU, {REINSTALL}.")
    return fault is not None


def require_kernels(gpu: int, for_cpu: str) -> None:
    if fault := _missing_kernels(gpu):
        raise InputError(f"{fault}: {REINSTALL}, or use {for_cpu}.")


def announce(device: torch.device, processes: int = 1) -> None:
    name = "the CPU" if device.type == "cpu" else str(device)
    if device.type == "cuda":
        name += f" ({torch.cuda.get_device_name(device)})"
    others = f", in the first of {processes} processes" if processes > 1 else ""
    say_once(f"Computing on {name}{others}.")


def _missing_kernels(gpu: int) -> str | None:
    """Return a message if PyTorch has no kernels for this GPU, without taking any of its memory."""
    if torch.version.hip or gpu >= torch.cuda.device_count() or not torch.cuda.is_available():
        return None
    own = torch.cuda.get_device_capability(gpu)
    built_for = str(torch.cuda.get_arch_list())
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", built_for):
        # Machine code runs on later GPUs of its own generation, and PTX on all later ones.
        if (int(major), int(minor)) <= own and (kind == "compute" or int(major) == own[0]):
            return None
    return f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(gpu)}"
