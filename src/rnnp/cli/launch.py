"""Running a plan's jobs through a Hydra launcher: here, with joblib, or with submitit."""

import sys
import traceback
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from rnnp.cli.arguments import escape
from rnnp.cli.composer import Composer, Settings
from rnnp.console import progress, say
from rnnp.errors import InputError, describe
from rnnp.files import write_text
from rnnp.jobs.plan import Plan
from rnnp.process import is_follower
from rnnp.results import ERROR, write_error

TRACEBACK = "traceback.txt"


def launch(
    plan: Plan, keys: Sequence[str], composer: Composer, settings: Settings, paths: Sequence[str]
) -> None:
    """Run the jobs in `keys`. Each leaves its outcome on disk, whichever process runs it."""
    master = composer.hydra_config(settings)
    master.hydra.sweep.dir = escape(str(plan.folder))
    master.hydra.job.name = plan.command
    with open_dict(master.hydra):  # Each job would copy and save these, for nothing.
        del master.hydra.help, master.hydra.hydra_help, master.hydra.runtime.config_sources
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(_PlannedConfigs(plan, composer), Callbacks(master)),
        _Task(plan, uuid.uuid4().hex, paths),
        master,
    )
    overrides = [[f"hydra.sweep.subdir={key}"] for key in keys]
    if master.hydra.launcher._target_.endswith("BasicLauncher"):
        shown = progress("Jobs", overrides, unit="job") if len(keys) > 1 else overrides
        for number, job in enumerate(shown):
            launcher.launch([job], initial_job_idx=number)
        return
    try:
        launcher.launch(overrides, initial_job_idx=0)
    except Exception as error:  # Such as a killed worker. The jobs that finished still count.
        say(f"The launcher stopped: {describe(error)[:300]}")


class _PlannedConfigs(ConfigLoaderImpl):
    """Gives a launcher each job's planned config, which it would otherwise compose again."""

    def __init__(self, plan: Plan, composer: Composer) -> None:
        super().__init__(composer.loader.get_search_path())
        self.plan = plan

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        key = sweep_overrides[0].partition("=")[2]
        config = OmegaConf.create(_escaped(self.plan.jobs[key]))
        config.hydra = master_config.hydra  # Assigning copies it.
        config.hydra.sweep.subdir = key
        config.hydra.overrides.task = self.plan.overrides[key]
        return config


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(inner) for key, inner in value.items()}
    return escape(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class _Task:
    plan: Plan
    command_id: str
    import_paths: Sequence[str]

    def __call__(self, _: DictConfig) -> None:
        key = str(HydraConfig.get().sweep.subdir)
        folder = self.plan.folder / key
        add_import_paths(self.import_paths)
        for stale in folder / ERROR, folder / TRACEBACK:
            stale.unlink(missing_ok=True)
        try:
            self._run(key, folder)
        except Exception as error:
            message = describe(error)
            if is_follower():
                sys.exit(f"Error: {message}")
            if not isinstance(error, InputError | OSError):
                write_text(folder / TRACEBACK, traceback.format_exc())
                message = f"{message[-300:]} (see {folder / TRACEBACK})"
            write_error(folder, message)

    def _run(self, key: str, folder: Path) -> None:
        config, name = self.plan.jobs[key], self.plan.name(key)
        if self.plan.command == "train":
            from rnnp.jobs.training import train

            train(config, folder, name)
        else:
            from rnnp.jobs.instantiate import build_tester
            from rnnp.jobs.testing import run_test

            run_test(config, build_tester(config["tester"]), folder, self.command_id, name)


def add_import_paths(paths: Sequence[str]) -> None:
    """Let a user's own tester be imported. They go last, so that they shadow nothing."""
    sys.path.extend(path for path in paths if path not in sys.path)
