"""Finding the examples that are most like a query, which are the reason for its answer."""

import numpy as np
import torch
from torch import Tensor

from rnnp.nets.prototypes import squared_norms

PAIRS_AT_A_TIME = 2**25  # This bounds the memory of the distances.


def nearest(
    queries: Tensor, examples: Tensor, count: int, avoided: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return each query's `count` nearest examples, the nearest first, and -1 if they run out.

    `groups` has a number for each example. A query passes over the group that it has in `avoided`.
    """
    centre = examples.mean(0)  # Measuring from here keeps float32 exact enough.
    queries, examples = queries - centre, examples - centre
    lengths, found = squared_norms(examples), np.full((len(queries), count), -1)
    for rows in torch.arange(len(queries)).split(PAIRS_AT_A_TIME // len(examples) + 1):
        # A query's own length adds the same to all of its squared distances, so it is left out.
        distances = torch.addmm(lengths, queries[rows], examples.T, alpha=-2)
        distances.numpy()[avoided[rows.numpy(), None] == groups] = np.inf
        least, near = distances.topk(min(count, len(examples)), largest=False)
        found[rows.numpy(), : near.shape[1]] = near.where(least.isfinite(), -1)
    return found
