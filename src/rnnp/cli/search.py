"""Running a search: a sweeper such as Optuna chooses each job as it goes, so none is planned."""

import sys
import uuid
from contextlib import chdir
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rnnp.cli.command_line import as_overrides, placed_in
from rnnp.cli.composer import Composer, plain
from rnnp.cli.summary import conclude
from rnnp.errors import InputError, describe
from rnnp.jobs.grid import Overrides, spelled
from rnnp.jobs.outcome import JobError, recording_failure, run_job
from rnnp.jobs.plan import SINGLE, Draft, Plan, read_plan
from rnnp.jobs.resolve import Resolver
from rnnp.results import PLAN
from rnnp.util.console import say


def search(composer: Composer, typed: Overrides, resolver: Resolver, example: Plan) -> None:
    """Let the sweeper run its trials, and report them. `example` holds one job, already checked."""
    folder, command = example.folder, example.command
    paths, started_in, command_id = sys.path, Path.cwd(), uuid.uuid4().hex

    def run_trial(config: DictConfig) -> float | None:
        """Plan and run a trial. It saves a plan of its own, since it may be in another process."""
        sys.path += [path for path in paths if path not in sys.path]
        node, values = HydraConfig.get(), plain(config, resolve=True)
        overrides = as_overrides(dict(word.partition("=")[::2] for word in node.overrides.task))
        trial = Draft(str(node.sweep.subdir), overrides, values, dict(node.runtime.choices))
        plan = Plan(command, folder / trial.key, {}, {SINGLE: values}, {SINGLE: spelled(overrides)})
        try:
            with recording_failure(plan.folder), chdir(started_in):
                resolver.plan(folder, [trial])  # This completes `values` in place.
        finally:
            plan.save()
        return run_job(plan, SINGLE, command_id, folder)

    if any(config.get("split") == "test" for config in example.jobs.values()):
        say("This searches on test classes, which flatters its best result: add split=val.")
    if "direction" in composer.shared.hydra.sweeper:  # Optuna would minimise the accuracy.
        composer.hydra.setdefault("hydra.sweeper.direction", "maximize")
    # Hydra would refuse `tester.k=3` while `tester` is swept, so make it a sweep of one value.
    swept = {key for key in typed if composer.files.parse(key, typed[key]).is_sweep_override()}
    held = {k: f"choice({typed[k]})" for k in typed if k not in swept and k.split(".")[0] in swept}
    try:
        composer.main(run_trial, typed | held | placed_in(folder))
    except JobError:
        say("The sweeper stopped at a failed job.")
    except InputError:
        raise
    except ValueError as error:  # Optuna raises this if no trial has a metric.
        raise InputError(
            f"The sweeper stopped ({describe(error)}): check its settings, and the trials in "
            f"{folder}."
        ) from error
    finally:
        if (trials := _gathered(command, folder)).jobs:
            trials.save()
    conclude(trials)


def _gathered(command: str, folder: Path) -> Plan:
    """Join the trials' plans into that of one sweep, which can be reported and resumed."""
    keys = sorted((p.parent.name for p in folder.glob(f"*/{PLAN}")), key=lambda k: (len(k), k))
    trials = {key: read_plan(folder / key) for key in keys}
    jobs = {key: trial.jobs[SINGLE] for key, trial in trials.items()}
    return Plan(command, folder, {}, jobs, {k: t.overrides[SINGLE] for k, t in trials.items()})
