"""What the models that train a tester share: frozen features, and validation under noise."""

from typing import Any

from torch import Tensor

from rnnp.engine.averages import defined_mean, percent_right
from rnnp.engine.checkpointing import VAL_ACCURACY
from rnnp.engine.rows import Rows
from rnnp.errors import InputError
from rnnp.models.learner import Learner
from rnnp.nets.checkpoint import Role


class TesterLearner(Learner):
    """Trains by a subclass's `loss_and_logits`. Batches need a `target`, [episodes, queries]."""

    __test__ = False  # Or pytest would take this for a test, by its name.
    role = Role.TESTER

    def loss_and_logits(self, batch: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def training_step(self, batch: Any) -> Tensor:
        return self.log_step(*self.loss_and_logits(batch), batch.target)

    def on_validation_epoch_start(self) -> None:
        loader: Any = self.trainer.val_dataloaders
        self._numbers = list(loader.sampler)  # These are the batches that this rank gets.
        self._accuracy = Rows(len(loader.dataset), ranks=self.trainer.world_size)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        _, logits = self.loss_and_logits(batch)
        if not logits.amax(-1).isfinite().all():  # Even finite weights can overflow.
            raise InputError("The logits became NaN or infinite: lower model.optimizer.rate.")
        accuracy = percent_right(logits.argmax(-1).flatten(), batch.target.flatten())
        self._accuracy.update(self._numbers[batch_idx], accuracy)

    def on_validation_epoch_end(self) -> None:
        self.log(VAL_ACCURACY, defined_mean(self._accuracy.gathered()).item())
