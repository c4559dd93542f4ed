"""Building a job's Trainer, with the callbacks and the loggers of its config."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import StrategyRegistry

from rnnp.engine.trainer import HARDWARE, build_trainer, prepare_process
from rnnp.errors import InputError, require_choice
from rnnp.jobs import Config
from rnnp.jobs.parts import TARGET, build
from rnnp.util.arguments import takes


def job_trainer(
    config: Config, folder: Path, title: str, ours: Sequence[Callback | Logger] = (), **options: Any
) -> Trainer:
    """Build the Trainer of the job in `folder`. `ours` are further callbacks and loggers."""

    def each(group: str, base: type) -> list[Any]:
        node = config.get(group) or {}  # A YAML file holds one, or several under names.
        named = {group: node} if TARGET in node else {f"{group}.{k}": v for k, v in node.items()}
        own: list[Any] = [one for one in ours if isinstance(one, base)]
        return [build(k, one, base, (), save_dir=folder) for k, one in named.items() if one] + own

    options |= {"logger": each("logger", Logger) or False, "default_root_dir": folder}
    return build_trainer(config["trainer"], title, each("callbacks", Callback), **options)


def try_trainer(config: Config) -> None:
    """Build the job's Trainer on the CPU, so that a bad setting is refused before any job runs."""
    settings = config["trainer"]
    if unknown := [key for key in settings if not takes(Trainer, key)]:
        raise InputError(f"Unknown key 'trainer.{unknown[0]}': use one of Lightning's Trainer.")
    strategies = "auto", *StrategyRegistry.available_strategies()
    require_choice("trainer.strategy", settings.get("strategy", "auto"), strategies)
    prepare_process()
    on_cpu = {key: value for key, value in settings.items() if key not in HARDWARE}
    on_cpu |= {"accelerator": "cpu", "devices": 1}
    with tempfile.TemporaryDirectory() as folder:
        job_trainer(config | {"trainer": on_cpu}, Path(folder), "", alone=True)
