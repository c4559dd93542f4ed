"""The plan: a command's jobs, which are settled before any starts, and kept in `plan.json`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rnnp import pretrained
from rnnp.errors import InputError
from rnnp.jobs import Config
from rnnp.jobs.grid import Axes, Overrides, bare
from rnnp.results import ERROR, FORMAT, PLAN, read_plan_content
from rnnp.util.files import write_json
from rnnp.util.process import launched_ranks

SINGLE = "."  # Outside a sweep, this is the only job's key: its folder is the run's own.
# Resuming may change these, since they only say where and how long a job runs, and what it keeps.
CHANGEABLE = ("trainer.", "wandb.", "workers", "embedding_batch", "save_episodes", "save_every")


class Draft(NamedTuple):
    """A job whose config is composed, and not yet completed or checked."""

    key: str  # The name of the job's folder, within the run's folder.
    overrides: Overrides
    config: Config
    choices: dict[str, Any]  # The file that was chosen from each group.
    preset: Sequence[str] = ()  # The keys outside the groups that the user's YAML files change.

    @property
    def given(self) -> list[str]:
        """List the keys that the user or an experiment set."""
        return [*map(bare, self.overrides), *self.preset]


@dataclass(frozen=True)
class Plan:
    """Holds a command's completed and checked jobs. A job's key is the name of its folder."""

    command: str
    folder: Path
    arguments: Axes  # The settings on the command line.
    jobs: dict[str, Config]  # Each job's config, by its key.
    overrides: dict[str, list[str]]  # Each job's own settings, such as `noise=0.2`, by its key.

    @property
    def is_sweep(self) -> bool:
        return SINGLE not in self.jobs

    def name(self, key: str) -> str:
        """Name a job by its tester or model, and by the settings that set it apart."""
        main = "tester" if self.command == "test" else "model"
        shared = set.intersection(*map(set, self.overrides.values()))
        own = [o for o in self.overrides[key] if o not in shared and not o.startswith(f"{main}=")]
        return " ".join([self.jobs[key][main]["name"], *own])

    def save(self) -> None:
        content = {key: value for key, value in vars(self).items() if key != "folder"}
        write_json(self.folder / PLAN, {"format": FORMAT} | content)


def read_plan(folder: Path) -> Plan:
    if not (folder / PLAN).is_file():
        raise InputError(f"{folder} has no {PLAN}: set resume to the folder of a run or a sweep.")
    stored = read_plan_content(folder)
    with suppress(KeyError, TypeError):
        overrides = {key: stored["overrides"][key] for key in stored["jobs"]}
        if overrides and all(map(is_inside, overrides)):
            return Plan(stored["command"], folder, stored["arguments"], stored["jobs"], overrides)
    raise InputError(f"{folder / PLAN} is damaged: start a new run.")


def planned_config(folder: Path) -> Config:
    """Return the config of the job in `folder`, or an empty one if its plan is gone."""
    for run, key in (folder, SINGLE), (folder.parent, folder.name):
        with suppress(InputError, KeyError):
            return read_plan(run).jobs[key]
    return {}


def weights_path(config: Mapping[str, Any]) -> Path | None:
    """Return the file that a job's network comes from: a test's `checkpoint`, or a run's `init`."""
    if not (setting := config.get("checkpoint") or config.get("init")):
        return None
    model = config["model"]["name"] if config.get("checkpoint") else "protonet"
    return pretrained.locate(setting, model, config["backbone"]["family"])


def resumed_plan(command: str, folder: Path, typed: Axes, changes: dict[str, Any]) -> Plan:
    """Read a run's plan, and apply the `changes`. Any other `typed` key must keep its old value.

    The jobs are not composed again, so a new default or a newer checkpoint can't change them.
    """
    plan = read_plan(folder)
    if plan.command != command:
        raise InputError(f"{folder} is a {plan.command} run: resume it with that command.")
    for key, values in typed.items():
        if bare(key) not in changes and values != plan.arguments.get(key):
            raise InputError(
                f"{key} differs from the command that started {folder}: leave it out, or start a "
                f"new run. Only {', '.join(CHANGEABLE).replace('.', '.*')} may change."
            )
    for config in plan.jobs.values():
        for key, value in changes.items():
            _put(config, key, value)
    return plan


def _put(config: Config, key: str, value: Any) -> None:
    """Set a dotted key, however deep, as in `trainer.max_time.hours`."""
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(config.get(section), dict):
            config[section] = {}
        config = config[section]
    config[name] = value


@contextmanager
def claim(folder: Path, command: str, is_named: bool) -> Iterator[Path]:
    """Yield the run's folder. Unless the user named it, it is new, and is removed if left empty."""
    if launched_ranks() and (not is_named or command == "test"):
        raise InputError(
            "Under srun or torchrun, only training runs, and its ranks need one folder: add "
            "hydra.run.dir=FOLDER. To test, use one task and trainer.devices."
        )
    if is_named:
        yield folder
        return
    for number in itertools.count(1):
        candidate = folder.with_name(f"{folder.name}-{number}") if number > 1 else folder
        with suppress(FileExistsError):
            candidate.mkdir(parents=True)
            break
    try:
        yield candidate
    finally:
        with suppress(OSError):
            candidate.rmdir()


def require_free(plan: Plan) -> None:
    """Refuse a folder that holds another run, unless that one failed and left nothing."""
    folder = plan.folder
    if not (folder / PLAN).exists():
        # A search that was killed leaves a plan in each trial's folder, and none above them.
        if any((folder / key / PLAN).exists() for key in plan.jobs):
            raise InputError(f"{folder} already holds runs: use another folder.")
        return
    jobs = read_plan(folder).jobs
    if launched_ranks() and jobs == plan.jobs:
        return  # Another rank wrote this same plan, or this job did before it was requeued.
    if all((folder / key / ERROR).exists() for key in jobs) and not any(folder.rglob("*.ckpt")):
        for key in jobs:
            (folder / key / ERROR).unlink()
        return
    raise InputError(f"{folder} already holds a run: use resume={folder}, or another folder.")


def is_inside(key: str) -> bool:
    """Tell whether a job's folder is the run's own, or lies directly within it."""
    return key == SINGLE or (key not in ("", "..") and Path(key).name == key)
