"""Finding out whether a tester's answer to a query depends on the other queries.

A result reports the finding, so this probe must raise no false alarm. The probe in
`estimator.queries` must instead miss nothing, and so it also flags a tester that is only random.
"""

from collections.abc import Callable
from itertools import combinations, product

import torch
from torch import Tensor

ROUNDING = 1e-3  # A change below this share of the gaps between logits is only rounding error.
REPEATS = 3
BEYOND_CHANCE = 1.5  # The swap must matter this many times as much as asking again does.


def is_transductive(logits_of: Callable[[Tensor], Tensor], query: Tensor) -> bool:
    """Swap every second query for a copy of another, and see whether the rest's logits move.

    `query` holds row numbers, [episodes, queries]. `logits_of` answers such an array, and should
    seed the generators first, so that a random tester draws the same numbers after the swap. For a
    tester that can't be seeded, the swap must change more than asking twice does.
    """
    swapped = query.clone()
    swapped[:, ::2] = query[:, 1:2]

    def ask(asked: Tensor) -> Tensor:
        # Adding one number to all of a query's logits changes no answer.
        logits = logits_of(asked)[:, 1::2].cpu().double()
        logits = logits - logits.amax(-1, keepdim=True)
        return logits.clamp_min(logits.nan_to_num(0, 0, 0).min() - 1).nan_to_num(0)

    before, after = [ask(query)], [ask(swapped)]
    rounding = ROUNDING * before[0].abs().mean().item()
    if _distance(before[0], after[0]) <= rounding:
        return False
    for _ in range(1, REPEATS):
        before.append(ask(query))
        after.append(ask(swapped))
    chance = max(_distance(*pair) for same in (before, after) for pair in combinations(same, 2))
    return min(_distance(*pair) for pair in product(before, after)) > BEYOND_CHANCE * chance


def _distance(first: Tensor, second: Tensor) -> float:
    return torch.dist(first, second, 1).item() / first.numel()
