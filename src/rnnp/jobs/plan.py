"""A command's jobs, settled before the first one starts and kept in `plan.json`."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnp.cli.arguments import Axes, is_hydra_key
from rnnp.cli.composer import Composer, Settings, parse_value, set_value
from rnnp.errors import InputError
from rnnp.files import read_versioned_json, write_json
from rnnp.fingerprint import fingerprint
from rnnp.process import launched_ranks
from rnnp.results import ERROR, FORMAT, PLAN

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
    from rnnp.jobs.resolve import Resolver  # Imports torch: let mistyped keys fail first.

    resolver = Resolver(composer.command, composer)
    for config, job in zip(configs, settings, strict=True):
        resolver.complete(config, job.keys())
    resolver.require_comparable()
    return configs


def new_plan(typed: Axes, settings: Sequence[Settings], composer: Composer, sweep: bool) -> Plan:
    folder, is_named = _folder(typed, settings[0], composer, sweep)
    distinct = {
        fingerprint(config): (config, job)
        for config, job in zip(complete_configs(settings, composer), settings, strict=True)
    }
    if not is_named:
        folder = _make_new(folder)
    jobs, overrides = {}, {}
    for number, (config, job) in enumerate(distinct.values()):
        key = str(number) if sweep else SINGLE
        config["wandb"]["group"] = str(config["wandb"]["group"] or folder.name)
        jobs[key] = config
        overrides[key] = [
            f"{name}={value}" for name, value in job.items() if not is_hydra_key(name)
        ]
    plan = Plan(composer.command, folder, _job_axes(typed), jobs, overrides)
    _require_free(plan)
    return plan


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
        if len(values) == 1 and key.startswith(CHANGEABLE):
            for config in plan.jobs.values():
                set_value(config, key, parse_value(values[0]))
        elif values != plan.arguments.get(key):
            raise InputError(
                f"{key} differs from the command that started {folder}: leave it out, or start a "
                "new run. Only trainer.*, wandb.*, workers and embedding_batch may change."
            )
    from rnnp.jobs.checks import check_common

    for config in plan.jobs.values():
        check_common(config)
    return plan


def _job_axes(typed: Axes) -> Axes:
    return {
        key: values for key, values in typed.items() if key != "resume" and not is_hydra_key(key)
    }


def _folder(typed: Axes, settings: Settings, composer: Composer, sweep: bool) -> tuple[Path, bool]:
    """Where Hydra's config puts the run, and whether the user named the place."""
    named = [kind for kind in ("run", "sweep") if f"hydra.{kind}.dir" in typed]
    if launched_ranks() and (not named or composer.command == "test"):
        raise InputError(
            "Under srun or torchrun, only training runs, and its ranks need one folder: add "
            "hydra.run.dir=FOLDER. To test, use one task and trainer.devices."
        )
    kind = named[0] if len(named) == 1 else "sweep" if sweep else "run"
    return Path(composer.hydra_config(settings).hydra[kind].dir).expanduser().absolute(), bool(
        named
    )


def _make_new(folder: Path) -> Path:
    """Commands that start in the same second get different folders."""
    candidate = folder
    for attempt in itertools.count(2):
        with suppress(FileExistsError):
            candidate.mkdir(parents=True)
            break
        candidate = folder.with_name(f"{folder.name}-{attempt}")
    return candidate


def _require_free(plan: Plan) -> None:
    """Refuse a folder that holds another run, unless that one failed and left nothing."""
    folder = plan.folder
    if not (folder / PLAN).exists():
        return
    jobs = read_versioned_json(folder / PLAN, FORMAT)["jobs"]
    if launched_ranks() and jobs == plan.jobs:  # Another rank's plan, or a requeued job's.
        return
    if all((folder / key / ERROR).exists() for key in jobs) and not any(folder.rglob("*.ckpt")):
        for error in [*folder.glob(ERROR), *folder.glob(f"*/{ERROR}")]:
            error.unlink()
        return
    raise InputError(f"{folder} already holds a run: use resume={folder}, or another folder.")
