"""How this process was started, how it holds memory, and how it stops."""

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
from functools import cache
from importlib import import_module
from types import FrameType
from typing import NamedTuple


class Ranks(NamedTuple):
    own: int
    total: int


def launched_ranks() -> Ranks | None:
    """Return this process's rank and their number, if `torchrun` or `srun` started several."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        return Ranks(int(os.environ["SLURM_PROCID"]), tasks)
    return None


def is_follower() -> bool:
    """Whether this is a launched rank other than 0, which leaves logging and files to that one."""
    ranks = launched_ranks()
    return ranks is not None and ranks.own > 0


def reuse_freed_memory() -> None:
    """Stop glibc from handing large arrays back to the kernel after every step.

    Faulting those pages in again costs Conv-4 about a third of its time on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # These numbers are from malloc.h.
        for option in trim_threshold, mmap_threshold:
            ctypes.CDLL(None).mallopt(option, 2**30)


@cache
def collect_garbage_rarely() -> None:
    """Make the garbage collector run less often, and not at exit, where it would take a second.

    PyTorch and Lightning make a million objects, which it would otherwise scan again and again.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def import_unscanned(module: str) -> None:
    """Import a large module, and stop the garbage collector from ever scanning its objects."""
    if module not in sys.modules:
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()


def exit_on_sigterm() -> None:
    """Make a request to stop, or a closed terminal, clean up and exit non-zero.

    Under Lightning alone, SIGTERM would exit with 0. A signal that `nohup` ignores stays ignored.
    """
    if threading.current_thread() is not threading.main_thread():
        return
    for number in signal.SIGTERM, getattr(signal, "SIGHUP", None):  # Windows has no SIGHUP.
        if number and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> None:
    for child in multiprocessing.active_children():
        getattr(child, "kill", child.terminate)()  # joblib's workers have no `kill`.
    raise SystemExit(128 + number)
