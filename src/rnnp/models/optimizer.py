"""The optimisers and rate schedules of the recipes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import optim

from rnnp.errors import require_choice, require_count, require_positive, require_share
from rnnp.models.muon import Muon
from rnnp.models.soap import Soap

WARM_UP_SHARE = 0.25  # Under `one_cycle`, the rate climbs for this share of a run.
CLIMBING_SHARE, FALLING_SHARE = 0.05, 0.7  # Under `trapezoid`, it climbs and falls for these.


@dataclass(frozen=True)
class Optimizer:
    """Holds the settings under `model.optimizer`: which optimiser, and how its rate changes."""

    name: str = "adam"
    rate: float = 2e-3
    weight_decay: float = 0.0
    # `one_cycle` climbs to the rate, then falls to zero. `trapezoid` climbs sooner, and holds the
    # rate before it falls. `drops` multiplies it by `drop_by` as each epoch in `drop_at` starts.
    schedule: str = "one_cycle"
    drop_at: Sequence[int] = ()
    drop_by: float = 0.5

    def __post_init__(self) -> None:
        require_choice("model.optimizer.name", self.name, ("adam", "adamw", "muon", "sgd", "soap"))
        schedules = "one_cycle", "trapezoid", "drops"
        require_choice("model.optimizer.schedule", self.schedule, schedules)
        require_positive("model.optimizer.rate", self.rate)
        require_share("model.optimizer.drop_by", self.drop_by)
        require_share("model.optimizer.weight_decay", self.weight_decay, zero=True)
        for epoch in self.drop_at:
            require_count("model.optimizer.drop_at", epoch, 0)

    def build(self, groups: list[dict[str, Any]]) -> optim.Optimizer:
        if self.name == "sgd":
            return optim.SGD(groups, self.rate, 0.9, weight_decay=self.weight_decay, nesterov=True)
        kind = {"adam": optim.Adam, "adamw": optim.AdamW, "muon": Muon, "soap": Soap}[self.name]
        return kind(groups, self.rate, weight_decay=self.weight_decay)

    def rate_factor(self, epoch: int, share_done: float) -> float:
        if self.schedule == "drops":
            return self.drop_by ** sum(epoch >= drop for drop in self.drop_at)
        if self.schedule == "trapezoid":
            return max(0, min(share_done / CLIMBING_SHARE, 1, (1 - share_done) / FALLING_SHARE))
        if share_done < WARM_UP_SHARE:
            return 0.04 + 0.96 * share_done / WARM_UP_SHARE
        return (1 + math.cos(math.pi * (share_done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
