"""Shortcuts that speed RNNP up in a test, where all the episodes are known beforehand.

Only the class `RNNP` itself gets them, because a subclass may change the task before it clusters.
"""

import copy
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from rnnp.data.sampler import EpisodeSpec
from rnnp.episode import Episodes, Task, Tester
from rnnp.nets.adapter import SetAttention
from rnnp.testers import RNNP
from rnnp.testers.rnnp.feat import Projections, Projector, suits_products

# A split with more numbers than this is not projected at once, which takes three times its memory.
LARGEST_PROJECTED = 2**26
IMAGES_AT_ONCE = 256


def with_counted_classmates(tester: Tester, spec: EpisodeSpec) -> Tester:
    """Replace RNNP's `beta=null` by the number of classmates, so no step waits for a GPU."""
    if type(tester) is RNNP and tester.beta is None and not spec.noise_model().uneven:
        tester = copy.copy(tester)
        tester.beta = spec.most_shots - 1
    return tester


class ProjectedOnce:
    """Projects each image for FEAT once, rather than in every episode that draws it."""

    def __init__(self, tester: Tester, spec: EpisodeSpec, episodes: int) -> None:
        self._is_wanted, self._supports = type(tester) is RNNP, spec.most_ways * spec.most_shots
        self._draws = episodes * spec.most_ways * (spec.most_shots + spec.most_queries)

    def __call__(self, task: Task, episodes: Episodes, features: Tensor) -> Task:
        """Add its images' projections to the task, if that saves time. `features` is the split."""
        pays = len(features) < self._draws and features.numel() <= LARGEST_PROJECTED
        is_used = self._is_wanted and suits_products(self._supports, features.shape[1])
        if not (is_used and pays and type(task.adapt) is SetAttention):
            return task
        projector, table = _project_all(task.adapt, features)
        known = (
            (task.support, _rows_of(table, episodes.support)),
            (task.query, _rows_of(table, episodes.query)),
        )
        return replace(task, adapt=projector.knowing(*known))


@lru_cache(1)  # A sweep's next job has the very same adapter and features.
def _project_all(adapter: SetAttention, features: Tensor) -> tuple[Projector, Projections]:
    projector = Projector(adapter)
    pieces = map(projector.project, features.split(IMAGES_AT_ONCE))
    return projector, Projections(*map(torch.cat, zip(*pieces, strict=True)))


def _rows_of(table: Projections, rows: Tensor) -> Projections:
    return Projections(*(f.index_select(0, rows.flatten()).unflatten(0, rows.shape) for f in table))
