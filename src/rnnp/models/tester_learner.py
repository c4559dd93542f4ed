"""What the models that train a tester share: frozen features, and validation under noise."""

from typing import Any

from torch import Tensor

from rnnp.engine.checkpointing import VAL_ACCURACY
from rnnp.engine.rows import Accuracy
from rnnp.errors import InputError
from rnnp.models.learner import Learner
from rnnp.nets.checkpoint import Role


class TesterLearner(Learner):
    """A subclass defines `loss_and_logits`. Its batches need a `target`, [episodes, queries]."""

    __test__ = False  # Keeps pytest from collecting it by its name.
    role = Role.TESTER

    def loss_and_logits(self, batch: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def training_step(self, batch: Any) -> Tensor:
        return self.log_step(*self.loss_and_logits(batch), batch.target)

    def on_validation_epoch_start(self) -> None:
        assert self.data.val is not None
        self._accuracy = Accuracy(len(self.data.val), ranks=self.trainer.world_size)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        _, logits = self.loss_and_logits(batch)
        if not logits.amax(-1).isfinite().all():  # Even finite weights can overflow.
            raise InputError("The logits became NaN or infinite: lower model.optimizer.rate.")
        number = self.data.validation_number(batch_idx)
        self._accuracy.update(number, logits.flatten(0, 1), batch.target.flatten())

    def on_validation_epoch_end(self) -> None:
        self.log(VAL_ACCURACY, self._accuracy.compute().item())
