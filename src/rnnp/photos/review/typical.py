"""Choosing the photos that stand for a class."""

import numpy as np

ALIKE = 3  # A question shows so many of a class's examples, the most like its photo first.


def central_first(points: np.ndarray) -> np.ndarray:
    """The rows of one class's centred features, [photos, dim], the most central first."""
    directions = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    return np.argsort(-directions @ directions.sum(0), kind="stable")
