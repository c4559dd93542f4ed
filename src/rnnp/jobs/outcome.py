"""Running one job of a plan, and reading from its folder how it went."""

import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rnnp.answers import ANSWERS, read_answers
from rnnp.errors import InputError, describe
from rnnp.jobs.imports import import_torch
from rnnp.jobs.plan import Plan, read_plan
from rnnp.nets.checkpoint import BEST, FINISHED, read_checkpoint, read_run
from rnnp.results import (
    EPISODES,
    ERROR,
    EXAMPLE,
    FORMAT,
    PLAN,
    RESULT,
    read_arrays,
    read_result,
    require_whole,
    write_error,
)
from rnnp.util.files import read_versioned_json, write_bytes, write_text
from rnnp.util.process import collect_garbage_rarely, import_unscanned, is_follower

TRACEBACK = "traceback.txt"


class JobError(Exception):
    """Says that a job failed. Unlike the original error, a launcher can always pickle this."""


def run_job(plan: Plan, key: str, command_id: str, sweep: Path | None = None) -> float | None:
    """Run a job and return its metric. Jobs with the same `command_id` share what they load.

    In a search, each trial has a plan of its own, and `sweep` is the folder that holds them all.
    """
    config, folder, name = plan.jobs[key], plan.folder / key, plan.name(key)
    collect_garbage_rarely()  # A launcher's new process has not been through `main`.
    import_torch()
    with recording_failure(folder):
        if plan.command == "train":
            from rnnp.jobs.training import train

            train(config, folder, name)
        else:
            import_unscanned("rnnp.jobs.testing")
            from rnnp.jobs.testing import run_test

            run_test(plan, key, sweep or plan.folder, command_id)
        return None if is_follower() else metric(plan, key)


@contextmanager
def recording_failure(folder: Path) -> Iterator[None]:
    """Write any exception to the job's folder, and raise a `JobError` in its place."""
    for stale in folder / ERROR, folder / TRACEBACK:
        stale.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        message = describe(error)
        if is_follower():
            sys.exit(f"Error: {message}")
        if not isinstance(error, InputError | OSError):
            write_text(folder / TRACEBACK, traceback.format_exc())
            message = f"{message[-300:]} (see {folder / TRACEBACK})"
        write_error(folder, message)
        raise JobError(message) from error


def metric(plan: Plan, key: str) -> float | None:
    """Return a test's accuracy, or a training's best validation accuracy, in percent."""
    if plan.command == "test":
        return read_result(plan.folder / key).accuracy
    return read_run(plan.folder / key)["val_accuracy"]


def failure(plan: Plan, key: str) -> str | None:
    """Say why a job has no usable result, or return None if it has one."""
    folder = plan.folder / key
    try:
        if (folder / ERROR).exists():
            return str(read_versioned_json(folder / ERROR, FORMAT)["message"])
        if not (folder / (FINISHED if plan.command == "train" else RESULT)).exists():
            return f"The job in {folder} stopped with no result: check the disk, and resume."
        metric(plan, key)
        if plan.command == "test":
            read_arrays(folder / EPISODES)
            if (folder / EXAMPLE).exists():
                read_arrays(folder / EXAMPLE)
            if plan.jobs[key]["save_episodes"]:
                if not (answers := read_answers(folder)):
                    return f"{folder / ANSWERS} is missing: run its job again."
                require_whole((folder / answers.features_file).resolve())
        elif not plan.jobs[key]["trainer"].get("fast_dev_run"):  # That saves no checkpoint.
            read_checkpoint(folder / BEST)
    except InputError as error:
        return str(error)
    return None


@contextmanager
def attempt(plan: Plan, pending: Collection[str]) -> Iterator[None]:
    """Save the plan, with the new settings of the `pending` jobs, before they run.

    If a job had finished before, and this attempt leaves it as it was, its old settings return.
    """
    path = plan.folder / PLAN
    if not (path.exists() and any(_end(plan.folder / key) for key in plan.jobs)):
        plan.save()
        yield
        return
    stored, earlier = path.read_bytes(), read_plan(plan.folder)
    finished = [key for key in pending if key in earlier.jobs and not failure(earlier, key)]
    ends = {key: _end(plan.folder / key) for key in finished}

    def save(changed: Collection[str]) -> None:
        if changed:
            replace(plan, jobs=earlier.jobs | {key: plan.jobs[key] for key in changed}).save()
        elif path.read_bytes() != stored:
            write_bytes(path, stored)

    save(pending)
    try:
        yield
    finally:
        if intact := {key for key, end in ends.items() if _end(plan.folder / key) == end}:
            save({*pending} - intact)
            for key in intact:
                (plan.folder / key / ERROR).unlink(missing_ok=True)


def _end(folder: Path) -> bytes | None:
    """Read the file that a job writes last. It holds a time, so it changes if the job reruns."""
    files = (folder / name for name in (FINISHED, RESULT))
    return next((file.read_bytes() for file in files if file.exists()), None)
