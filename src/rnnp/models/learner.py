"""What every trainable model shares: its optimiser, its seeding and its logged keys."""

import math
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from rnnp.engine import Config
from rnnp.engine.datamodule import FewShotData
from rnnp.fingerprint import fingerprint
from rnnp.models.optimizer import Optimizer
from rnnp.nets.checkpoint import FORMAT, METADATA

VAL_ACCURACY = "val/accuracy"


class Learner(LightningModule):
    """A subclass takes the job's config, then the settings of its `conf/model` file."""

    def __init__(self, config: Config, optimizer: Config) -> None:
        super().__init__()
        self.config = config
        self.optimizer = Optimizer(**optimizer)
        # Saved in every checkpoint: all that it takes to rebuild the network.
        self.metadata = {"format": FORMAT} | {
            key: config[key] for key in ("model", "backbone", "data")
        }

    def data(self) -> FewShotData:
        """The batches that this model trains and validates on."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters()}]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimizer.build(self.parameter_groups())
        schedule = LambdaLR(
            optimizer, lambda step: self._rate_factor(step)
        )  # A lambda isn't saved.
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _rate_factor(self, step: int) -> float:
        if step == 0:
            # Asking for the number of steps now would start the data loader before a resumed
            # run knows its step, and it would replay the first epoch's batches.
            return self.optimizer.rate_factor(epoch=0, share_done=0)
        trainer = self.trainer
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        return self.optimizer.rate_factor(
            step // per_epoch, step / trainer.estimated_stepping_batches
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[METADATA] = self.metadata

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Lightning doesn't restore random state; seeding each step makes a resumed run exact.
        moment = self.config["seed"], self.global_step, batch_idx, self.global_rank
        torch.manual_seed(int(fingerprint(moment), 16))

    def log_step(self, loss: Tensor, logits: Tensor, target: Tensor) -> Tensor:
        """Log a training step, and return its loss."""
        self.log_dict(
            {
                "train/loss": loss,
                "train/accuracy": accuracy(logits, target),
                "train/rate": self.trainer.optimizers[0].param_groups[0]["lr"],
            },
            batch_size=1,
        )
        return loss


def accuracy(logits: Tensor, target: Tensor) -> Tensor:
    """In percent, for logits [..., classes] and a target [...]."""
    return 100 * (logits.argmax(-1) == target).float().mean()
