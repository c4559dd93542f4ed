"""Saving `best.ckpt` and `last.ckpt`, so that a crash never leaves half a file."""

import io
import math
from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from rnnp.errors import InputError
from rnnp.nets.checkpoint import BEST, FINISHED, LAST
from rnnp.util.console import say
from rnnp.util.files import write_bytes

VAL_ACCURACY = "val/accuracy"


class AtomicCheckpointIO(TorchCheckpointIO):
    """Write a checkpoint to a temporary file in its own folder, and then rename that.

    Lightning's own write is atomic only if the temporary folder is on the same filesystem.
    """

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # Writing to a file, `torch.save` would hide why a write failed.
        torch.save(checkpoint, buffer)
        write_bytes(Path(path), buffer.getbuffer())


class KeepBestAndLast(Checkpoint):
    """Save the checkpoints of a module that has `metadata` and logs `VAL_ACCURACY`.

    It saves after the first and the last epoch, after every `interval` epochs, and after an epoch
    that sets a new best validation accuracy.
    """

    def __init__(self, folder: Path, interval: int = 1) -> None:
        self.folder, self.interval = folder, interval
        self.best_accuracy: float | None = None
        self._has_stepped = self._validated = False
        self._losses: list[torch.Tensor] = []

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self._has_stepped:  # An extended run counts as finished until its first new step.
            self._has_stepped = True
            (self.folder / FINISHED).unlink(missing_ok=True)
        if outputs:  # A step that optimises by hand may return nothing.
            self._losses.append(outputs["loss"].detach())

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validated = not trainer.sanity_checking and VAL_ACCURACY in trainer.callback_metrics

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(torch.stack(self._losses).mean()) if self._losses else 0.0
        self._losses.clear()
        if not math.isfinite(loss):
            raise InputError(f"The training loss became {loss}: lower model.optimizer.rate.")
        if not all(weights.isfinite().all() for weights in pl_module.state_dict().values()):
            raise InputError("The weights became NaN or infinite: lower model.optimizer.rate.")
        epoch = trainer.current_epoch + 1
        line = f"Epoch {epoch}/{trainer.max_epochs}: loss {loss:.3f}"
        is_due = epoch == 1 or epoch % self.interval == 0 or _is_last_epoch(trainer)
        is_best = is_due and self.best_accuracy is None  # With no score yet, the latest is kept.
        if self._validated:
            self._validated = False
            accuracy = float(trainer.callback_metrics[VAL_ACCURACY])
            line += f", validation accuracy {accuracy:.2f}%"
            if self.best_accuracy is None or accuracy > self.best_accuracy:
                self.best_accuracy, is_best = accuracy, True
        cast(dict, pl_module.metadata)["val_accuracy"] = self.best_accuracy
        if (is_due or is_best) and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            # In this order, a kill between the two saves only makes `resume` repeat some epochs.
            if is_best:
                trainer.save_checkpoint(self.folder / BEST, weights_only=True)
            trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        if trainer.is_global_zero:
            say(line)

    def state_dict(self) -> dict[str, Any]:
        return {"best_accuracy": self.best_accuracy}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_accuracy = state_dict["best_accuracy"]


def _is_last_epoch(trainer: Trainer) -> bool:
    is_out_of_steps = trainer.global_step == trainer.max_steps
    return trainer.current_epoch + 1 == trainer.max_epochs or is_out_of_steps or trainer.should_stop
