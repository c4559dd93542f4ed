"""What a command says before and after its jobs. Outcomes are read from disk."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from rnnp.console import say
from rnnp.errors import InputError
from rnnp.files import read_versioned_json
from rnnp.jobs.plan import Plan
from rnnp.nets.checkpoint import BEST, FINISHED
from rnnp.results import ERROR, FORMAT, RESULT

DEMONSTRATION = (
    "Training on glyphs, as a quick demonstration. To train on mini-ImageNet (docs/training.md):\n"
    "  python train.py data=mini_imagenet data.path=FOLDER"
)


def pending_jobs(plan: Plan, extended: bool = False) -> list[str]:
    """The unfinished jobs. With `extended`, a finished training may have more epochs to do."""
    if extended and plan.command == "train":
        return list(plan.jobs)
    marker = FINISHED if plan.command == "train" else RESULT
    folders = {key: plan.folder / key for key in plan.jobs}
    return [
        k for k, job in folders.items() if (job / ERROR).exists() or not (job / marker).exists()
    ]


def announce(plan: Plan, pending: Sequence[str]) -> None:
    if len(pending) < len(plan.jobs):
        say(f"{len(plan.jobs) - len(pending)} of {len(plan.jobs)} jobs had already finished.")
    if plan.command == "train" and pending:
        if any(config["data"]["name"] == "glyphs" for config in plan.jobs.values()):
            say(DEMONSTRATION)
        say(f"If this stops, continue it with resume={_typed(plan.folder)}")


def conclude(plan: Plan) -> None:
    """Print the results, and exit non-zero if any job lacks one."""
    failures = {key: _failure(plan.folder / key) for key in pending_jobs(plan)}
    if len(failures) == len(plan.jobs) and len(set(failures.values())) == 1:
        if plan.command == "test" and plan.is_sweep:
            from rnnp.report import write_report

            write_report([plan.folder], plan.folder)
        raise InputError(next(iter(failures.values())))
    if plan.command == "train":
        _conclude_training(plan, failures)
    else:
        _conclude_test(plan)
    if any(config["wandb"]["mode"] == "offline" for config in plan.jobs.values()):
        places = ("wandb", "*/wandb") if plan.is_sweep else ("wandb",)
        found = [place for place in places if any(plan.folder.glob(f"{place}/offline-run-*"))]
        runs = " ".join(f"{_typed(plan.folder)}/{place}/offline-run-*" for place in found)
        say(f"W&B logged offline. To upload: wandb sync {runs}")
    if failures:
        say(
            f"Error: {len(failures)} of {len(plan.jobs)} jobs failed. "
            f"To try them again, use resume={_typed(plan.folder)}"
        )
        sys.exit(1)


def _conclude_training(plan: Plan, failures: dict[str, str]) -> None:
    for key in plan.jobs:
        name, folder = plan.name(key), plan.folder / key
        if key in failures:
            print(f"{name}: failed. {failures[key]}")
            continue
        accuracy = read_versioned_json(folder / FINISHED, FORMAT)["val_accuracy"]
        score = "not validated" if accuracy is None else f"validation accuracy {accuracy:.2f}%"
        print(f"{name}: {score}, saved as {_typed(folder / BEST)}")


def _conclude_test(plan: Plan) -> None:
    from rnnp.report import print_results, write_report

    if not plan.is_sweep:
        print_results([plan.folder])
        say(f"Result: {_typed(plan.folder / RESULT)}")
        return
    from rnnp.engine.report_run import log_report

    report = write_report([plan.folder], plan.folder)
    report.print()
    log_report(report.tables, report.figures, next(iter(plan.jobs.values())), plan.folder)
    say(f"Report: {_typed(plan.folder / 'report.html')}, with results.csv beside it")


def _failure(folder: Path) -> str:
    if not (folder / ERROR).exists():
        return (
            f"The job in {folder} stopped with no result: check the disk's free space, and resume."
        )
    return str(read_versioned_json(folder / ERROR, FORMAT)["message"])


def _typed(path: Path) -> str:
    """The path as a user would type it here."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))
