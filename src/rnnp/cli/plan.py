"""A command's jobs, settled before the first one starts and kept in `plan.json`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnp.cli.arguments import Axes, is_hydra_key
from rnnp.cli.composer import Composer, Settings, parse_value, set_value
from rnnp.errors import InputError
from rnnp.files import read_versioned_json, write_json
from rnnp.process import launched_rank
from rnnp.results import FORMAT, PLAN

SINGLE = "."  # The one job of a run that is not a sweep has the run's own folder.
# These decide where and how long a job runs, so they may change when it is resumed.
CHANGEABLE = ("trainer.", "wandb.", "workers", "embedding_batch")


@dataclass(frozen=True)
class Plan:
    command: str
    folder: Path
    arguments: Axes
    jobs: dict[str, dict[str, Any]]  # Each job's folder to its config.
    overrides: dict[str, list[str]]  # Each job's folder to its own `key=value` settings.

    @property
    def is_sweep(self) -> bool:
        return SINGLE not in self.jobs

    def name(self, key: str) -> str:
        """The job's tester or model, and the settings that set it apart from the other jobs."""
        main = "tester" if self.command == "test" else "model"
        shared = set.intersection(*map(set, self.overrides.values()))
        own = [o for o in self.overrides[key] if o not in shared and not o.startswith(f"{main}=")]
        return " ".join([self.jobs[key][main]["name"], *own])

    def save(self) -> None:
        content = {key: value for key, value in vars(self).items() if key != "folder"}
        write_json(self.folder / PLAN, {"format": FORMAT} | content)


def complete_configs(settings: Sequence[Settings], composer: Composer) -> list[dict[str, Any]]:
    configs = [composer.config(job) for job in settings]
    from rnnp.cli.completion import Completer  # Imports torch: let mistyped keys fail first.

    completer = Completer(composer)
    for config, job in zip(configs, settings, strict=True):
        completer.complete(config, job.keys())
    completer.require_comparable()
    return configs


def new_plan(typed: Axes, settings: Sequence[Settings], composer: Composer, sweep: bool) -> Plan:
    configs = complete_configs(settings, composer)
    folder = _claim_folder(typed, settings[0], composer, sweep)
    for config in configs:
        config["wandb"]["group"] = str(config["wandb"]["group"] or folder.name)
    keys = [str(number) for number in range(len(configs))] if sweep else [SINGLE]
    overrides = {
        key: [f"{name}={value}" for name, value in job.items() if not is_hydra_key(name)]
        for key, job in zip(keys, settings, strict=True)
    }
    jobs = dict(zip(keys, configs, strict=True))
    return Plan(composer.command, folder, _job_axes(typed), jobs, overrides)


def resumed_plan(command: str, typed: Axes) -> Plan:
    """The stored plan, so that a new default or a newer checkpoint can't change what is resumed."""
    folder = Path(parse_value(typed["resume"][0])).expanduser().absolute()
    if not (folder / PLAN).is_file():
        raise InputError(f"{folder} has no {PLAN}: set resume to the folder of a run or a sweep.")
    stored = read_versioned_json(folder / PLAN, FORMAT)
    if stored["command"] != command:
        raise InputError(f"{folder} is a {stored['command']} run: resume it with that command.")
    plan = Plan(command, folder, stored["arguments"], stored["jobs"], stored["overrides"])
    if not all(key == SINGLE or key.isdecimal() for key in plan.jobs):
        raise InputError(f"{folder / PLAN} is damaged: start a new run.")
    for key, values in _job_axes(typed).items():
        if values == plan.arguments.get(key):
            continue
        if len(values) > 1 or not key.startswith(CHANGEABLE):
            raise InputError(
                f"{key} differs from the command that started {folder}: leave it out, or start a "
                "new run. Only trainer.*, wandb.*, workers and embedding_batch may change."
            )
        for config in plan.jobs.values():
            set_value(config, key, parse_value(values[0]))
    return plan


def _job_axes(typed: Axes) -> Axes:
    return {
        key: values for key, values in typed.items() if key != "resume" and not is_hydra_key(key)
    }


def _claim_folder(typed: Axes, settings: Settings, composer: Composer, sweep: bool) -> Path:
    """A folder that holds no other run, so that nothing is overwritten."""
    hydra = composer.hydra_config(settings).hydra
    named = [kind for kind in ("run", "sweep") if f"hydra.{kind}.dir" in typed]
    kind = named[0] if len(named) == 1 else "sweep" if sweep else "run"
    folder = Path(hydra[kind].dir).expanduser().absolute()
    if launched_rank() is not None:
        if not named or composer.command == "test":
            raise InputError(
                "Under srun or torchrun, only training runs, and its ranks need one folder: add "
                "hydra.run.dir=FOLDER. To test, use one task and trainer.devices."
            )
        return folder
    if named and (folder / PLAN).exists():
        raise InputError(f"{folder} already holds a run: use resume={folder}, or another folder.")
    if named:
        return folder
    for attempt in itertools.count(1):  # Commands may start in the same second.
        candidate = folder.with_name(f"{folder.name}-{attempt}") if attempt > 1 else folder
        try:
            candidate.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return candidate
