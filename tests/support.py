"""Helpers that several test files share."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot
from wandb.proto.wandb_internal_pb2 import Record

from rnnp.cli import main
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.episode import Task, identity
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.util.console import say_once

TINY_TRAINING = ("episodes=3", "queries=2", "validation.episodes=4", "trainer.log_every_n_steps=1")
FEW = ("ways=2", "shots=2", "queries=2", "episodes=2", "wandb.mode=disabled")
BRIEFLY = ("validation.episodes=2", "trainer.max_epochs=1")
ON_BIRDS = (*FEW, *BRIEFLY, "data=folder", "backbone.image_size=16")


def rnnp(*arguments):
    """Run a command in this process, and return its exit status."""
    say_once.cache_clear()
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    return 0


SOURCES = {"folder": OwnFolder, "mini_imagenet": BenchmarkCopy, "tiered_imagenet": BenchmarkCopy}


def source_of(settings):
    return SOURCES[settings["name"]](**settings)


def read_json(path):
    return json.loads(Path(path).read_text())


def blobs(classes=8, per_class=40, dim=16, noise=1.0, seed=0):
    """Features and labels of Gaussian classes."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), per_class)
    features = rng.normal(size=(classes, dim))[labels] + noise * rng.normal(size=(len(labels), dim))
    return features.astype(np.float32), labels


def random_task(sizes=(5, 5, 5), episodes=2, queries=4, dim=32, seed=0, adapt=identity):
    """Float64 episodes with `sizes` supports per label, shuffled, and some of them wrong."""
    rng = torch.Generator().manual_seed(seed)
    ways = len(sizes)
    given = torch.arange(ways).repeat_interleave(torch.tensor(sizes))
    given = torch.stack([given[torch.randperm(len(given), generator=rng)] for _ in range(episodes)])
    strays = torch.randint(ways, given.shape, generator=rng)
    truth = torch.where(torch.rand(given.shape, generator=rng) < 1 / 3, strays, given)
    centres = torch.randn(episodes, ways, dim, generator=rng, dtype=torch.float64) + 1

    def around(classes):
        points = one_hot(classes, ways).double() @ centres
        return points + torch.randn(points.shape, generator=rng, dtype=torch.float64)

    target = torch.randint(ways, (episodes, queries), generator=rng)
    return Task(around(truth), one_hot(given, ways).double(), around(target), adapt)


def read_wandb_run(folder):
    """The one offline run under `folder`/wandb: its `group`, `job_type`, `config` and `history`."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    run = {"config": {}, "history": []}
    for record in _records(path.read_bytes()):
        if record.HasField("run"):
            run |= {"id": record.run.run_id, "name": record.run.display_name}
            run |= {"group": record.run.run_group, "job_type": record.run.job_type}
            run["config"] |= _items(record.run.config.update)
        elif record.HasField("config"):
            run["config"] |= _items(record.config.update)
        elif record.HasField("history"):
            run["history"].append(_items(record.history.item))
        elif record.HasField("exit"):
            run["exit_code"] = record.exit.exit_code
    return run


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(log, block=32768, header=7):
    """A run's file is a LevelDB log: blocks of chunks, each with a checksum, length and kind."""
    at, pending = header, b""
    while at + header <= len(log):
        if -at % block in range(1, header):
            at += -at % block
            continue
        _, length, kind = struct.unpack_from("<IHB", log, at)
        pending += log[at + header : at + header + length]
        at += header + length
        if kind in (1, 4):  # A whole record, or its last part.
            yield Record.FromString(pending)
            pending = b""


def same_weights(first, second):
    first, second = (read_checkpoint(Path(path)).weights for path in (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def falls_short(how):
    """Mark a test whose bar the classifier doesn't reach. docs/sieve.md lists these weaknesses."""
    return pytest.mark.xfail(reason=how, raises=AssertionError, strict=True)
