"""What every trainable model shares: its optimiser, seeding, checkpoints and logged keys."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from rnnp.data.batches import Batches
from rnnp.data.migration import recorded_classes
from rnnp.data.trained_classes import TRAINED_CLASSES, TrainedClasses
from rnnp.engine.averages import percent_right
from rnnp.engine.datamodule import FewShotData
from rnnp.errors import InputError
from rnnp.models.optimizer import Optimizer
from rnnp.nets.checkpoint import FORMAT, METADATA, Checkpoint, Role, read_checkpoint
from rnnp.nets.network import build_backbone
from rnnp.util.arguments import StrPath, accepted, storable, takes
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import without_paths
from rnnp.util.reproducibility import device_name, package_version, seed_generators

OptimizerLike = Optimizer | Mapping[str, Any]


class Learner(LightningModule):
    """The base of every model. A subclass takes its YAML file's settings, and picks its batches."""

    # The role says what the model trains. One that trains a backbone is given it, as `backbone`.
    role: ClassVar[Role]
    # If this is true, the model trains the tester that `tester=NAME` chooses. It is then given that
    # `tester`, and a frozen `network` that makes the features.
    meta_trains: ClassVar[bool] = False
    # These settings name files, or lists of them. A plan stores their absolute paths.
    path_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self, optimizer: OptimizerLike = Optimizer()) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["backbone", "network", "tester"], logger=False)
        self.optimizer = Optimizer(**optimizer) if isinstance(optimizer, Mapping) else optimizer
        # Every checkpoint stores this, so that the network can be rebuilt from the file alone.
        self.metadata: dict[str, Any] = {
            "format": FORMAT,
            "role": self.role.value,
            "model": {"name": type(self).__name__.lower()},
            "backbone": None,
            "adapts": False,
        }
        self.inherited_classes = TrainedClasses()  # The starting weights were trained on these.
        self.recipe: str | None = None  # Runs that differ only in their seed share this hash.
        self._epochs = 0

    def batches(self, data: FewShotData) -> tuple[Batches, Batches]:
        """Return the DataModule's batches that this model trains on, and those it validates on."""
        raise NotImplementedError

    def check(self, data: FewShotData) -> None:
        """Raise `InputError` if the settings don't fit. This runs before any data is opened."""

    def ignored_settings(self, data: FewShotData) -> dict[str, str]:
        """Return the keys of `train.py` that have no effect on this model, each with a remedy."""
        drops = "model.optimizer.drop_at", "model.optimizer.drop_by"
        unused = () if self.optimizer.schedule == "drops" else drops
        return dict.fromkeys(unused, "add model.optimizer.schedule=drops")

    def take_heads(self, start: Checkpoint) -> None:
        """Load the layers on top of the backbone from an `init` that trained on the same data."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters()}]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimizer.build(self.parameter_groups())
        # A bound method would put this whole module in the scheduler's state. A lambda doesn't.
        schedule = LambdaLR(optimizer, lambda step: self._rate_factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _rate_factor(self, step: int) -> float:
        if step == 0:
            # Asking for the number of steps now would start the data loader before a resumed
            # run knows its step, and it would replay the first epoch's batches.
            return self.optimizer.rate_factor(epoch=0, share_done=0)
        trainer, schedule = self.trainer, self.optimizer.schedule
        steps = trainer.estimated_stepping_batches
        if schedule != "drops" and not 0 < steps < math.inf:
            raise InputError(
                f"The {schedule} schedule needs to know when training ends: give the Trainer "
                "max_epochs or max_steps, or the optimizer schedule=drops."
            )
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        return self.optimizer.rate_factor(step // per_epoch, step / steps)

    @property
    def data(self) -> FewShotData:
        """Return the DataModule that the model is being fitted with."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Lightning doesn't restore random state; seeding each step makes a resumed run exact.
        moment = self.data.spec.seed, self.global_step, batch_idx, self.global_rank
        seed_generators(int(fingerprint(moment), 16))
        self._epochs = self.current_epoch + 1

    def log_step(self, loss: Tensor, logits: Tensor, target: Tensor) -> Tensor:
        """Log a training step, and return its loss."""
        # Make the tensor on the device, since copying a plain number there would wait for the GPU.
        rate = torch.full((), self.trainer.optimizers[0].param_groups[0]["lr"], device=self.device)
        accuracy = percent_right(logits.argmax(-1).flatten(), target.flatten())
        figures = {"train/loss": loss, "train/accuracy": accuracy, "train/rate": rate}
        self.log_dict(figures, batch_size=1)
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Store only plain values, so that the file loads without running code.
        checkpoint[METADATA] = self.stored_metadata()
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = without_paths(storable(self.hparams))

    def stored_metadata(self) -> dict[str, Any]:
        data, spec = self.data, self.data.spec
        training = {
            "seed": spec.seed,
            "recipe": self.recipe,
            "noise": spec.noise,
            "corruption": type(spec.noise_model()).__name__.lower(),
            "epochs": self._epochs,
            "max_epochs": self.trainer.max_epochs,
            "steps": self.global_step,
            "device": device_name(self.trainer.strategy.root_device),
            "devices": self.trainer.world_size,
            "version": package_version(),
        }
        if self.role is Role.TESTER and not spec.noise:  # Such a model chooses its own noise.
            del training["noise"], training["corruption"]
        settings = storable({"data": data.source.settings, "training": training} | self.metadata)
        classes = self.inherited_classes | data.trained_classes
        return without_paths(settings) | {TRAINED_CLASSES: classes.stored()}

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: StrPath,
        map_location: Any = None,
        *,
        strict: bool = True,
        weights_only: bool = True,
        **arguments: Any,
    ) -> Self:
        """Load a model as Lightning does, but never run code from the file, whatever the options.

        `arguments` replace the stored ones. Give those that aren't plain values: a `backbone` that
        isn't built in, or a `tester`.
        """
        checkpoint = read_checkpoint(checkpoint_path)
        stored = checkpoint.hyper_parameters
        if not inspect.getfullargspec(cls).varkw:
            stored = accepted(cls, stored)
        if takes(cls, "backbone") and "backbone" not in arguments:
            arguments["backbone"] = build_backbone(checkpoint.backbone_settings)
        model = cls(**stored | arguments)
        model.inherited_classes = recorded_classes(checkpoint.metadata)
        content: dict[str, Any] = {METADATA: checkpoint.metadata, "state_dict": checkpoint.weights}
        model.on_load_checkpoint(content)
        model.load_state_dict(content["state_dict"], strict)
        return model.to(map_location or "cpu")
