"""Turning drawn episodes, which are only row numbers, into the tasks that a tester sees."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from rnnp.data.batches import DrawnBatch
from rnnp.episode import Episodes, Pixels, Task, Tester, as_labels, identity
from rnnp.evaluation.setup import LoadedSetup
from rnnp.evaluation.shortcuts import ProjectedOnce
from rnnp.nets.frame import Normalised


class TaskMaker(nn.Module):
    """Gathers a batch's features, images and descriptions on the device that the batch is on."""

    descriptions: Tensor | None  # [classes, width]
    classes: Tensor  # [images]: each one's true class.

    def __init__(
        self, setup: LoadedSetup, tester: Tester, projected: ProjectedOnce, normalize: bool
    ) -> None:
        super().__init__()
        self.loaded, self.network, self._features = setup, setup.network, setup.features
        self.needs_pixels, self.uses_truth = tester.needs_pixels, tester.uses_truth
        self.projected, self.normalize = projected, normalize
        self.register_buffer("descriptions", setup.descriptions, persistent=False)
        self.register_buffer("classes", torch.tensor(setup.features.labels), persistent=False)

    def raw(self, batch: DrawnBatch, other_queries: Tensor | None = None) -> Task:
        """Make the task that the baseline gets. The rows `other_queries` may replace its queries.

        Even then, the classes' descriptions are looked up from the batch's own queries.
        """
        episodes = batch.episodes
        if other_queries is not None:
            episodes = episodes._replace(query=other_queries)
        # All features go to the device once, so that a batch brings only row numbers.
        self._features = self._features.to(episodes.support.device)
        support, query = self._features[episodes.support], self._features[episodes.query]
        labels = as_labels(episodes.given, batch.ways).to(support)
        adapt = self.network.adapt if self.network else identity
        pixels, descriptions = self._pixels(episodes), self._descriptions(batch)
        task = Task(support, labels, query, adapt, pixels, descriptions=descriptions)
        return self.projected(task, episodes, self._features.values)

    def for_tester(self, task: Task, episodes: Episodes) -> Task:
        """Normalise a `raw` task if the job asks for that. For the oracle, hide wrong supports."""
        if self.uses_truth:
            task = replace(task, labels=without_wrong_labels(task.labels, episodes))
        if self.normalize:
            frame, support = Normalised.fit(task.support, task.present)
            task = replace(task, support=support, query=frame(task.query))
        return task

    def _descriptions(self, batch: DrawnBatch) -> Tensor | None:
        """Look up the description of each class in an episode, by way of one of its queries."""
        if self.descriptions is None:
            return None
        a_query = as_labels(batch.episodes.target, batch.ways).int().argmax(1)
        return self.descriptions[self.classes[batch.episodes.query.gather(1, a_query)]]

    def _pixels(self, episodes: Episodes) -> Pixels | None:
        if not self.needs_pixels:
            return None
        assert self.network is not None
        support, query = map(self.loaded.pixels, (episodes.support, episodes.query))
        # The tester gets a copy of the backbone, or its fine-tuning would reach later episodes.
        return Pixels(support, query, deepcopy(self.network.backbone))


def without_wrong_labels(labels: Tensor, episodes: Episodes) -> Tensor:
    """Turn wrong supports into padding for the oracle, unless that would leave a class empty."""
    right = labels * (episodes.given == episodes.truth).unsqueeze(-1)
    return torch.where(right.sum(1, keepdim=True) > 0, right, labels)
