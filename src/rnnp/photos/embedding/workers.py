"""Threads that divide PyTorch's cores among them, and leave the rest of the program as it was."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier, Lock

import torch

MAX_WORKERS = 8  # Each worker holds a decoded photo in memory.

# PyTorch keeps a count of cores for each thread. A new thread inherits the count that was set last
# by any thread, so only one pool may start at a time.
_dividing = Lock()


@contextmanager
def workers(batches: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool whose threads each decode a batch and embed it, on their share of the cores.

    If one network used every core, the decoders beside it would keep its threads waiting.
    """

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first call resets its count.
        all_started.wait()
        torch.set_num_threads(cores // count)

    with _dividing:
        cores = torch.get_num_threads()
        count = max(min(cores // math.ceil(cores / MAX_WORKERS), batches), 1)
        pool, all_started = ThreadPoolExecutor(count), Barrier(count)
        try:
            list(pool.map(take_share, range(count)))
        finally:
            all_started.abort()
            torch.set_num_threads(cores)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
