"""Finding classes whose examples, as a whole, don't look like what their name says.

A description often misses only because the encoder doesn't know its words. So a miss alone is not
reported: two classes must clearly have each other's names, or one must stand out from the rest.
"""

import numpy as np
from sklearn.preprocessing import normalize

FEWEST = 3  # A class with fewer examples is not judged.
# benchmarks/refit.py chose the next two on development sets.
# Two classes are *swapped* if the other's description leads one's own by this much, in cosines and
# summed over both, and if that order holds in nearly all of their pairs of examples.
CLEAR_LEAD = 0.02
LEAST_FIT = 0.08  # Below this cosine, a description doesn't describe an image.
NEARLY_ALL = 0.95


def misnamed(features: np.ndarray, labels: np.ndarray, texts: np.ndarray) -> dict[int, int | None]:
    """Map each misnamed class to the class whose description fits it better, or to None.

    `texts` has a row for each class, of length 1 or 0, in the space of the last columns.
    """
    judged = np.flatnonzero((np.bincount(labels, minlength=len(texts)) >= FEWEST) & texts.any(1))
    if len(judged) < 2:
        return {}
    cosines = normalize(features[:, -texts.shape[1] :]) @ texts[judged].T
    of_class = [cosines[labels == label] for label in judged]
    means = np.array([each.mean(0) for each in of_class])  # [classes, descriptions]
    own = means.diagonal()

    found: dict[int, int | None] = {}
    bias = means.mean(0)  # Some descriptions suit every image.
    right = [np.mean((each - bias).argmax(1) == c) for c, each in enumerate(of_class)]
    # If most names work, report one that fits its class less than half as well as is usual.
    if np.median(own) >= LEAST_FIT and np.median(right) >= 0.5:
        found = dict.fromkeys(judged[own < np.median(own) / 2].tolist())

    # The clearest swaps go first. A class that is in one can look swapped with third ones too.
    leads = means + means.T - own - own[:, None]
    pairs = np.argwhere((np.triu(leads) >= CLEAR_LEAD) & (np.minimum(means, means.T) >= LEAST_FIT))
    for a, b in sorted(pairs, key=lambda pair: -leads[tuple(pair)]):
        first, second = judged[[a, b]].tolist()
        in_a, in_b = (each[:, b] - each[:, a] for each in (of_class[a], of_class[b]))
        is_free = found.get(first) is None and found.get(second) is None
        if is_free and (in_a[:, None] > in_b).mean() >= NEARLY_ALL:
            found |= {first: second, second: first}
    return found
