"""Kernel ridge regression onto the labels."""

from functools import partial

from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_positive
from rnnp.nets.frame import Normalised
from rnnp.nets.kernel_ridge import KernelRidge, balanced, cosine_kernel

SHARPNESS = 10  # This turns scores from 0 to 1 into logits, and changes no query's class.


class Ridge(HeadTester):
    """Fits a kernel ridge regression to the labels, with every class weighted equally.

    The kernel is `exp(cosine - 1)` of `Normalised` features. A support is judged by its
    leave-one-out scores.
    """

    most_examples = MAX_COMPARED

    def __init__(self, penalty: float = 0.3) -> None:
        super().__init__()
        require_positive("tester.penalty", penalty)
        self.penalty = penalty

    def fit_head(self, task: Task) -> Head:
        present = task.present
        frame, support = Normalised.fit(task.support, present)
        kernel = cosine_kernel(support @ support.mT)
        ridge = KernelRidge.fit(kernel, balanced(self.penalty, task.labels), present)
        targets = SHARPNESS * (task.labels - present / task.labels.shape[-1])
        return Head(partial(_logits, frame, support, ridge.dual(targets)), ridge.held_out(targets))


def _logits(frame: Normalised, support: Tensor, dual: Tensor, query: Tensor) -> Tensor:
    return cosine_kernel(frame(query) @ support.mT) @ dual
