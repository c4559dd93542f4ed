"""Running one job of a plan, and reading how it went. Outcomes are on disk, whoever ran the job."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rnnp.errors import InputError, describe
from rnnp.files import read_versioned_json, write_text
from rnnp.jobs.plan import Plan, read_plan
from rnnp.nets.checkpoint import FINISHED
from rnnp.process import is_follower
from rnnp.results import ERROR, FORMAT, RESULT, read_result, write_error

TRACEBACK = "traceback.txt"


class JobError(Exception):
    """A job failed, and its folder says why. Unlike the cause, this can always be pickled."""


def run_job(plan: Plan, key: str, command_id: str) -> float | None:
    """Return the job's metric. Jobs with the same `command_id` share what they load."""
    config, folder, name = plan.jobs[key], plan.folder / key, plan.name(key)
    with recording_failure(folder):
        if plan.command == "train":
            from rnnp.jobs.training import train

            train(config, folder, name)
        else:
            from rnnp.jobs.testing import run_test

            run_test(config, folder, command_id, name)
        return None if is_follower() else metric(plan, key)


@contextmanager
def recording_failure(folder: Path) -> Iterator[None]:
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
    """In percent: a test's accuracy, or a training's best on validation classes, if it has one."""
    if plan.command == "test":
        return read_result(plan.folder / key).accuracy
    return read_versioned_json(plan.folder / key / FINISHED, FORMAT)["val_accuracy"]


def unfinished(plan: Plan) -> list[str]:
    marker = FINISHED if plan.command == "train" else RESULT
    folders = {key: plan.folder / key for key in plan.jobs}
    return [
        k for k, job in folders.items() if (job / ERROR).exists() or not (job / marker).exists()
    ]


def failure(folder: Path) -> str:
    if not (folder / ERROR).exists():
        return (
            f"The job in {folder} stopped with no result: check the disk's free space, and resume."
        )
    return str(read_versioned_json(folder / ERROR, FORMAT)["message"])


@contextmanager
def attempt(plan: Plan) -> Iterator[None]:
    """Save the plan. A finished training that then fails to go on is left finished, as it was."""
    finished = plan.jobs.keys() - unfinished(plan)
    earlier = read_plan(plan.folder).jobs if finished else {}
    plan.save()
    try:
        yield
    finally:
        folders = {key: plan.folder / key for key in finished.intersection(unfinished(plan))}
        if intact := [key for key, folder in folders.items() if (folder / FINISHED).exists()]:
            replace(plan, jobs=plan.jobs | {key: earlier[key] for key in intact}).save()
            for key in intact:
                (folders[key] / ERROR).unlink()
