"""Running a plan's jobs through Hydra's launchers, with the user's callbacks around them."""

import sys
import uuid
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from hydra_plugins.rnnp_sweeper import PlannedSweeper
from rnnp.cli.command_line import escape, placed_in
from rnnp.cli.composer import Composer, record_overrides
from rnnp.cli.summary import announce, check_baseline, conclude
from rnnp.errors import describe
from rnnp.jobs.grid import Overrides, spelled
from rnnp.jobs.outcome import JobError, attempt, failure, run_job
from rnnp.jobs.plan import SINGLE, Plan
from rnnp.util.console import progress, say
from rnnp.util.files import write_text
from rnnp.util.process import is_follower


def carry_out(composer: Composer, first: Overrides, plan: Plan, extend: bool = False) -> None:
    """Run the unfinished jobs, or with `extend` all. The overrides `first` choose the launcher."""
    check_baseline(plan)
    pending = [key for key in plan.jobs if extend or failure(plan, key)]
    is_local = composer.compose(first).hydra.runtime.choices["hydra/launcher"] == "basic"
    settings = first | placed_in(plan.folder)
    if is_local and not plan.is_sweep and "resume" not in first:
        settings["hydra.mode"] = "RUN"
    else:
        Plugins.instance().register(PlannedSweeper)  # Hydra's scan misses an editable install.
        settings["hydra.sweeper._target_"] = f"{PlannedSweeper.__module__}.PlannedSweeper"
    with nullcontext() if is_follower() else attempt(plan, pending):
        if not is_follower():
            announce(plan, pending)
        if pending:
            with suppress(JobError):  # The job's folder says why.
                composer.main(PlannedJobs(plan, pending, is_local), settings)
        if not is_follower():
            conclude(plan)


class PlannedJobs:
    """Acts as Hydra's task function and its config loader, so that no job is composed twice."""

    def __init__(self, plan: Plan, keys: Sequence[str], is_local: bool) -> None:
        self.plan, self.keys, self.is_local = plan, keys, is_local
        self.command_id, self.paths = uuid.uuid4().hex, sys.path

    def __call__(self, config: DictConfig) -> float | None:
        # A launcher's new process must find the user's modules too.
        sys.path += [path for path in self.paths if path not in sys.path]
        key = str(HydraConfig.get().sweep.subdir) if self.plan.is_sweep else SINGLE
        return run_job(self.plan, key, self.command_id)

    def launch(self, launcher: Launcher, config: DictConfig) -> None:
        """Write `multirun.yaml` as Hydra's own sweeper does, and launch the jobs in batches."""
        if self.plan.is_sweep and not (path := self.plan.folder / "multirun.yaml").exists():
            typed = {key: ",".join(values) for key, values in self.plan.arguments.items()}
            write_text(path, OmegaConf.to_yaml(record_overrides(config, spelled(typed))))
        # Local jobs go one at a time, so that the progress bar moves.
        size = 1 if self.is_local else config.hydra.sweeper.max_batch_size or len(self.keys)
        starts, shows_bar = range(0, len(self.keys), size), self.is_local and len(self.keys) > 1
        for start in progress("Jobs", starts, unit="job") if shows_bar else starts:
            try:
                launcher.launch([[key] for key in self.keys[start : start + size]], start)
            except Exception as error:  # A worker may be killed. The finished jobs still count.
                if self.is_local:
                    raise
                say(f"The launcher stopped: {describe(error)[:300]}")

    def load_sweep_config(self, master: DictConfig, job: Sequence[str]) -> DictConfig:
        (key,) = job
        config = OmegaConf.create(escape(self.plan.jobs[key]))
        config.hydra = master.hydra  # OmegaConf copies a node that is assigned.
        config.hydra.sweep.subdir = escape(key)
        for name, _, value in (word.partition("=") for word in self.plan.overrides[key]):
            if name in config.hydra.runtime.choices:
                config.hydra.runtime.choices[name] = value
        return record_overrides(config, self.plan.overrides[key])
