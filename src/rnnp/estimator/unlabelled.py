"""Choosing which unlabelled rows to learn from."""

from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np

# Learning from a pile takes time in the cube of its rows and the examples together, so they share
# so many places. The pile gets at most half, and fewer once the examples need the rest.
MOST_LANDMARKS = 3000


def most_landmarks(examples: int) -> int:
    """Return the most unlabelled rows that are learned from, beside so many examples."""
    return max(0, min(MOST_LANDMARKS // 2, MOST_LANDMARKS - examples))


class Sample(NamedTuple):
    """A draw from a pile by a hash of its rows' values.

    It doesn't depend on their order, and hardly changes when a few rows come or go. Copies count
    once, and a copy of an example not at all.
    """

    originals: np.ndarray  # The rows that count, in the order of the draw.
    places: np.ndarray  # [pile]: each row's place among those, or -1.

    @classmethod
    def of(cls, pile: np.ndarray, examples: np.ndarray) -> Self:
        keys, first, of_row = np.unique(
            hashes_of_rows(pile), return_index=True, return_inverse=True
        )
        chosen = np.flatnonzero(~np.isin(keys, hashes_of_rows(examples if len(pile) else pile)))
        places = np.full(len(keys), -1)
        places[chosen] = np.arange(len(chosen))
        return cls(first[chosen], places[of_row])


def hashes_of_rows(rows: np.ndarray) -> np.ndarray:
    digests = b"".join(blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")
