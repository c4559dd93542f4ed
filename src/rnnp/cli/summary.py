"""Telling the user what `train` and `test` are about to run, and how it went."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rnnp.engine.tracking import log_report
from rnnp.errors import InputError
from rnnp.jobs import parts
from rnnp.jobs.outcome import failure, metric
from rnnp.jobs.plan import Plan
from rnnp.nets.checkpoint import BEST
from rnnp.report import print_results, write_report
from rnnp.report.standings import require_baseline
from rnnp.results import RESULT
from rnnp.util.console import quoted, say


def check_baseline(plan: Plan) -> None:
    """Refuse a `baseline` that the report could not use, before any job runs."""
    baselines = {str(name) for config in plan.jobs.values() if (name := config.get("baseline"))}
    if len(baselines) > 1:
        raise InputError("baseline can't be swept: name one, then use `rnnp report --baseline`.")
    if baselines and plan.command == "test":
        require_baseline(baselines.pop(), (job["tester"]["name"] for job in plan.jobs.values()))


def announce(plan: Plan, pending: Sequence[str]) -> None:
    if len(pending) < len(plan.jobs):
        say(f"{len(plan.jobs) - len(pending)} of {len(plan.jobs)} jobs had already finished.")
    if plan.command == "train" and pending:
        notices = (parts.build_source(plan.jobs[key]["data"]).training_notice for key in pending)
        for notice in filter(None, dict.fromkeys(notices)):
            say(notice)
        say(f"If this stops, continue it with resume={_typed(plan.folder)}")


def conclude(plan: Plan) -> None:
    """Print the results, and exit non-zero if any job lacks one."""
    failures = {key: message for key in plan.jobs if (message := failure(plan, key))}
    if len(failures) == len(plan.jobs) and len(set(failures.values())) == 1:
        if plan.command == "test" and plan.is_sweep:
            write_report([plan.folder], plan.folder)
        raise InputError(next(iter(failures.values())))
    if plan.command == "train":
        _conclude_training(plan, failures)
    else:
        _conclude_test(plan)
    if any(config["wandb"]["mode"] == "offline" for config in plan.jobs.values()):
        patterns = "wandb/offline-run-*", "*/wandb/offline-run-*"
        runs = " ".join(_typed(plan.folder, f"/{p}") for p in patterns if any(plan.folder.glob(p)))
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
        accuracy = metric(plan, key)
        score = "not validated" if accuracy is None else f"validation accuracy {accuracy:.2f}%"
        saved = f", saved as {_typed(folder / BEST)}" if (folder / BEST).exists() else ""
        print(f"{name}: {score}{saved}")


def _conclude_test(plan: Plan) -> None:
    if not plan.is_sweep:
        print_results([plan.folder])
        say(f"Result: {_typed(plan.folder / RESULT)}")
        return
    report = write_report([plan.folder], plan.folder)
    report.print()
    log_report(report.tables, report.figures, next(iter(plan.jobs.values()))["wandb"], plan.folder)
    say(f"Report: {_typed(plan.folder / 'report.html')}, with results.csv beside it")


def _typed(path: Path, pattern: str = "") -> str:
    """Return the path as a user would type it here, followed by a `pattern` of wildcards."""
    here = Path.cwd()
    return quoted(str(path.relative_to(here) if path.is_relative_to(here) else path), pattern)
