"""Alpha-TIM: class centres that are fitted to the labels and to confident answers at once."""

from dataclasses import replace

import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED, MAX_STEPS
from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import InputError, is_number, require_count, require_positive
from rnnp.nets.frame import directions
from rnnp.nets.prototypes import weighted_means
from rnnp.testers.scale import spread


class AlphaTIM(Tester):
    """Fits class centres to the supports and the queries together (Veilleux et al., NeurIPS 2021).

    Features `z` have length 1, and `p_ik = softmax_k(-|z_i - w_k|^2 / T)`. The centres `w`
    start at the class means, and Adam lowers `label_weight * the supports' cross-entropy - I`.
    `I` is the Tsallis entropy of the queries' mean answer, less the mean entropy of each answer:

        I = (mean_i sum_k p_ik^alpha - sum_k (mean_i p_ik)^alpha) / (alpha - 1)

    Args:
        alpha: Above 1. The higher it is, the less the queries are pushed toward even classes.
        temperature: `T`, as a multiple of the supports' `spread`. The paper's `T` is 2 / tau,
            which suits only one backbone.
        label_weight: The paper's lambda.
        steps: How many updates Adam makes.
        rate: Adam's learning rate, in units of a feature's deviation within the classes.
    """

    most_examples = MAX_COMPARED  # It is fitted again for each query.
    transductive = True

    def __init__(
        self,
        alpha: float = 2.5,
        temperature: float = 0.3,
        label_weight: float = 0.003,
        steps: int = 50,
        rate: float = 0.01,
    ) -> None:
        super().__init__()
        if not (is_number(alpha) and alpha > 1):
            raise InputError(f"tester.alpha={alpha} is invalid: use a number above 1.")
        require_positive("tester.temperature", temperature)
        require_positive("tester.label_weight", label_weight)
        require_count("tester.steps", steps, maximum=MAX_STEPS)
        require_positive("tester.rate", rate)
        self.alpha, self.temperature, self.label_weight = alpha, temperature, label_weight
        self.steps, self.rate = steps, rate

    def forward(self, task: Task) -> Prediction:
        supports = task.support.shape[1]
        points = directions(torch.cat([task.support, task.query], 1)).detach()
        variance = spread(replace(task, support=points[:, :supports])) / points.shape[-1]
        points = points / variance.sqrt()
        centres = self._fit(points, task.labels.detach())
        support_logits, logits = self._logits(centres, points).mT.tensor_split([supports], 1)
        return Prediction(logits, support_logits)

    def _fit(self, points: Tensor, labels: Tensor) -> Tensor:
        """Return the centres, [episodes, ways, dim]. `points` is the supports, then the queries.

        The gradient is written out, because autograd would take most of a small batch's time.
        """
        supports = labels.shape[1]
        centres = weighted_means(points[:, :supports], labels)
        wanted = self.label_weight * labels.mT / labels.sum((1, 2), keepdim=True)
        weights, scale = wanted.sum(1, keepdim=True), 2 / (self.temperature * points.shape[-1])
        optimizer = torch.optim.Adam([centres], self.rate)
        for _ in range(self.steps):
            chances = self._logits(centres, points).softmax(1)
            of_supports, of_queries = chances.tensor_split([supports], 2)
            of_cross_entropy = weights * of_supports - wanted
            by_logit = torch.cat([of_cross_entropy, -_information_slope(of_queries, self.alpha)], 2)
            centres.grad = scale * (by_logit @ points - by_logit.sum(2, keepdim=True) * centres)
            optimizer.step()  # Adam treats each number alone, so the episodes don't mix.
        return centres

    def _logits(self, centres: Tensor, points: Tensor) -> Tensor:
        """Return [episodes, ways, points], since a softmax over a short last axis is slow."""
        closeness = 2 * centres @ points.mT - centres.square().sum(-1, keepdim=True)
        return closeness / (self.temperature * points.shape[-1])


def _information_slope(chances: Tensor, alpha: float) -> Tensor:
    """Return the gradient of `I` by the queries' logits, from `p`, [episodes, ways, queries]."""
    of_each, of_the_mean = chances ** (alpha - 1), chances.mean(2, keepdim=True) ** (alpha - 1)
    pull = chances * (of_each - of_the_mean) * (alpha / (alpha - 1) / chances.shape[2])
    return pull - chances * pull.sum(1, keepdim=True)  # The chain rule, through the softmax.
