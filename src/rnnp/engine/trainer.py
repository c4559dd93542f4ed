"""A quiet Lightning Trainer that runs on one device or many."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from tqdm import tqdm

from rnnp.engine.checkpointing import AtomicCheckpointIO
from rnnp.errors import InputError
from rnnp.images.decoding import configure_pillow
from rnnp.util.console import progress
from rnnp.util.devices import (
    announce,
    cpu_has_bfloat16,
    falls_back_to_cpu,
    require_kernels,
    true_float32,
)
from rnnp.util.process import exit_on_sigterm, launched_ranks, reuse_freed_memory

DEFAULTS = {"logger": False, "num_sanity_val_steps": 0, "enable_model_summary": False}
# These arguments of a Trainer say where and how it computes.
HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "precision", "deterministic")
# These warnings don't apply here, or are one dependency's advice to another.
NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*It is recommended to use `self.log",
    ".*LeafSpec",
    ".*There is a wandb run already in progress",
    ".*GPU available but not used",
    ".*The `srun` command is available",
)


def prepare_process() -> None:
    """Set up the signals, memory and logging of a process that runs jobs.

    Library code doesn't call this, so a notebook keeps its own signals and Lightning's messages.
    """
    exit_on_sigterm()
    reuse_freed_memory()
    configure_pillow()
    for package in "pytorch_lightning", "lightning_fabric":
        logging.getLogger(package).setLevel(logging.WARNING)
    # A profiler prints its report through this logger.
    logging.getLogger("pytorch_lightning.profilers").setLevel(logging.INFO)
    for message in NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def build_trainer(
    settings: Mapping[str, Any],
    title: str,
    callbacks: Sequence[Callback] = (),
    *,
    alone: bool = False,
    **options: Any,
) -> Trainer:
    """Build a Trainer from the user's `trainer.*` settings, over the caller's default `options`.

    A Trainer that works `alone` ignores any other ranks that `torchrun` or `srun` launched.
    """
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    options = {**DEFAULTS, "enable_progress_bar": has_bar, **options, **settings}
    options |= _without_unusable_gpus(options) | {"precision": precision_of(options)}
    plugins: list[Any] = [AtomicCheckpointIO()]
    if alone or launched_ranks() is None:
        plugins.append(LightningEnvironment())
        # Plain `ddp` would run the whole command again per rank, sweep and all, and one rank's
        # exception would hang the others. Spawned ranks live for one job, and fail together.
        if options.get("strategy", "auto") in ("auto", "ddp"):
            options["strategy"] = "ddp_spawn" if _device_count(options) > 1 else "auto"
    try:
        return Trainer(
            callbacks=[*callbacks, TrueFloat32(), Progress(title)],
            plugins=plugins,
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            use_distributed_sampler=False,
            **options,
        )
    except (TypeError, ValueError, MisconfigurationException) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Lightning refuses the trainer.* settings: {cause}") from error


def precision_of(settings: Mapping[str, Any]) -> Any:
    """Return `trainer.precision`, where `auto` means bfloat16 if the device is quick in it."""
    if (precision := settings.get("precision")) != "auto":
        return precision
    is_quick = torch.cuda.is_bf16_supported(False) if uses_cuda(settings) else cpu_has_bfloat16()
    return "bf16-mixed" if is_quick else "32-true"


def uses_cuda(settings: Mapping[str, Any]) -> bool:
    """Tell whether a Trainer with the user's `trainer.*` settings will compute on a CUDA GPU."""
    accelerator = {**settings, **_without_unusable_gpus(settings)}.get("accelerator", "auto")
    return accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()


def _without_unusable_gpus(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that move the work to the CPU, if PyTorch has no kernels for the GPU.

    Lightning by itself would take any GPU that it sees, and then fail on it.
    """
    accelerator, devices = options.get("accelerator", "auto"), options.get("devices", 1)
    if accelerator not in ("auto", "gpu", "cuda"):
        return {}
    count = _device_count(options)
    gpus = devices if isinstance(devices, list) else range(count)
    if accelerator != "auto":
        for gpu in gpus:
            require_kernels(gpu, "trainer.accelerator=cpu")
    elif any(map(falls_back_to_cpu, gpus)):
        return {"accelerator": "cpu", "devices": 1 if devices in ("auto", -1) else count}
    return {}


def _device_count(options: Mapping[str, Any]) -> int:
    devices = options.get("devices", 1)
    if devices in ("auto", -1):
        return 1 if options.get("accelerator") == "cpu" else torch.cuda.device_count()
    return len(devices) if isinstance(devices, list) else devices


class TrueFloat32(Callback):
    """Keep a GPU from rounding float32 to TF32. Being a callback, this reaches spawned ranks."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._undo = ExitStack()
        self._undo.enter_context(true_float32())

    def _restore(self, *_: Any, **__: Any) -> None:
        vars(self).pop("_undo", ExitStack()).close()

    teardown = on_exception = _restore


class Progress(Callback):
    """Say which device computes, and show one progress bar for each epoch or test."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._bar: tqdm | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        prepare_process()  # Unpickling is the first thing that a spawned rank does.

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            announce(trainer.strategy.root_device, trainer.world_size)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        title = f"{self.title} {trainer.current_epoch + 1}"
        self._open(trainer, title, trainer.num_training_batches)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open(trainer, self.title, trainer.num_test_batches[0])

    def _open(self, trainer: Trainer, title: str, batches: float) -> None:
        if trainer.is_global_zero and not trainer.progress_bar_callback:
            self._bar = progress(title, total=int(batches), unit="batch")

    def _advance(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.update()

    def _close(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    on_train_batch_end = on_test_batch_end = _advance
    on_train_epoch_end = on_test_end = on_exception = _close
