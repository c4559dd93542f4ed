"""Random numbers that are a pure function of a seed, an episode's index and a purpose.

An episode then doesn't depend on the batch or the process that draws it, nor on NumPy's version,
and a whole batch is drawn in a few array operations.
"""

import zlib

import numpy as np


class Draws:
    """Draws random arrays for a batch of episodes. The first axis of each is the episode."""

    def __init__(self, seed: int, episodes: np.ndarray) -> None:
        start = _scramble(np.array([seed], np.uint64))
        self._keys = _scramble(start ^ episodes.astype(np.uint64))

    def __len__(self) -> int:
        return len(self._keys)

    def uniform(self, purpose: str, *shape: int) -> np.ndarray:
        """Draw [episodes, *shape] from [0, 1). A longer axis starts with the same values."""
        state = _scramble(self._keys ^ np.uint64(zlib.crc32(purpose.encode())))
        for length in shape:
            state = _scramble(state[..., None] + np.arange(length, dtype=np.uint64))
        return (state >> np.uint64(11)).view(np.int64) * 2.0**-53

    def gumbel(self, purpose: str, *shape: int) -> np.ndarray:
        """Draw noise that, added to scores, makes their argmax a draw from their softmax."""
        return -np.log(-np.log(self.uniform(purpose, *shape).clip(2.0**-53)))

    def integers(self, purpose: str, below: int | np.ndarray, *shape: int) -> np.ndarray:
        return (self.uniform(purpose, *shape) * below).astype(np.int64)

    def permutation(self, purpose: str, *shape: int) -> np.ndarray:
        """Draw [episodes, *shape], where each line along the last axis is a permutation."""
        return self.uniform(purpose, *shape).argsort(-1)

    def distinct(self, purpose: str, sizes: np.ndarray, count: int) -> np.ndarray:
        """Draw `count` different numbers below each of `sizes`, as [episodes, groups, count].

        `sizes` is [episodes, groups]. A larger `count` extends the same sequence. Where `count`
        exceeds a size, only that many of the numbers are valid.
        """
        left = np.maximum(sizes[..., None] - np.arange(count), 1)
        picks = self.integers(purpose, left, sizes.shape[1], count)
        picks = np.moveaxis(picks, -1, 0).astype(np.int32, order="C")
        # Each pick is a position among the numbers not yet taken (a Lehmer code). This loop turns
        # the positions into the numbers.
        for earlier in reversed(range(count - 1)):
            picks[earlier + 1 :] += picks[earlier + 1 :] >= picks[earlier]
        return np.moveaxis(picks, 0, -1)


def _scramble(state: np.ndarray) -> np.ndarray:
    """Hash each number with SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    return state ^ (state >> np.uint64(31))
