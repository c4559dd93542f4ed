"""What the models that train a tester share: frozen features, and validation under noise."""

from typing import Any

from torch import Tensor

from rnnp.engine.checkpointing import VAL_ACCURACY
from rnnp.errors import InputError
from rnnp.models.learner import Learner, accuracy
from rnnp.nets.checkpoint import Role


class TesterLearner(Learner):
    """Its batches have a `target`, [episodes, queries]."""

    __test__ = False  # Keeps pytest from collecting it by its name.
    role = Role.TESTER

    def loss_and_logits(self, batch: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def training_step(self, batch: Any) -> Tensor:
        return self.log_step(*self.loss_and_logits(batch), batch.target)

    def validation_step(self, batch: Any) -> None:
        _, logits = self.loss_and_logits(batch)
        if not logits.amax(-1).isfinite().all():  # Finite weights can be large enough for this.
            raise InputError("The logits became NaN or infinite: lower model.optimizer.rate.")
        self.log(VAL_ACCURACY, accuracy(logits, batch.target), batch_size=1, sync_dist=True)
