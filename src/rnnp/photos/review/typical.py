"""Choosing the photos that stand for a class."""

import numpy as np

ALIKE = 3  # A question shows this many of each class's examples: those most like its photo.


def central_first(points: np.ndarray) -> np.ndarray:
    """Order the rows of one class's centred features, [photos, dim], the most central first."""
    directions = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    return np.argsort(-directions @ directions.sum(0), kind="stable")
