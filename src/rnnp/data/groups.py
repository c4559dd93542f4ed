"""Making several shots of one thing count as one example."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array


class Things(NamedTuple):
    """What a tester sees in place of the examples."""

    features: np.ndarray  # [things, dim]: the mean of each one's examples.
    labels: np.ndarray  # [things]
    checked: np.ndarray  # [things]
    of_example: np.ndarray  # [examples]: the row of each one's thing.


def merge_groups(
    features: np.ndarray, labels: np.ndarray, checked: np.ndarray, groups: np.ndarray
) -> Things:
    """A group takes its checked label, or else its commonest. Labels and groups count from 0.

    Examples leave their group if its label would overrule a checked one, or empty their class.
    """
    ways = labels.max() + 1
    votes = coo_array((1 + len(labels) * checked, (groups, labels))).toarray()
    agreed = votes.argmax(1)[groups]
    agreed = np.where(checked, labels, agreed)
    while not (survives := np.isin(labels, agreed)).all():
        agreed = np.where(survives, agreed, labels)
    keys, of_example, sizes = np.unique(
        groups * ways + agreed, return_inverse=True, return_counts=True
    )
    shares = coo_array((1 / sizes[of_example], (of_example, np.arange(len(labels)))))
    means = (shares @ features).astype(features.dtype)
    return Things(means, keys % ways, np.bincount(of_example, checked) > 0, of_example)
