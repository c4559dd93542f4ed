"""What `save_episodes=true` keeps of a job: its episodes, and each query's answer."""

from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rnnp.errors import InputError
from rnnp.results import read_arrays
from rnnp.util.arguments import StrPath
from rnnp.util.files import atomic_write, require_format

FORMAT = 1
ANSWERS = "answers.npz"


@dataclass(frozen=True)
class SavedEpisodes:
    """A job's episodes and answers. A way is a class's number within its episode.

    An episode with fewer ways, supports or queries than the arrays have room for ends in padding,
    which is -1 in whole numbers and NaN in probabilities.
    """

    classes: np.ndarray  # [classes]: the names of the classes.
    ways: np.ndarray  # [episodes, ways]: each way's position in `classes`.
    support: np.ndarray  # [episodes, supports]: rows of the feature file.
    given: np.ndarray  # [episodes, supports]: the way that the tester was told.
    truth: np.ndarray  # [episodes, supports]: the true way; -1 is a class outside the episode.
    support_class: np.ndarray  # [episodes, supports]: the true position in `classes`.
    query: np.ndarray  # [episodes, queries]: rows of the feature file.
    target: np.ndarray  # [episodes, queries]: the true way.
    answer: np.ndarray  # [episodes, queries]: the tester's way.
    confidence: np.ndarray  # [episodes, queries]: the probability that it gave that way.
    features_file: str  # The path of the feature file, from the job's folder.
    pictured: int  # The number of the episode with the median gain.
    label_quality: np.ndarray | None = None  # [episodes, supports]: the chance it is right.
    # These hold a small JPEG for each image of the pictured episode, if the job had images.
    support_images: np.ndarray | None = None
    query_images: np.ndarray | None = None

    def confusions(self) -> np.ndarray:
        """Count how many queries of each class were taken for each, as [classes, classes]."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        true, taken = (np.take_along_axis(self.ways, way, 1) for way in (self.target, self.answer))
        np.add.at(counts, (true, taken), self.target >= 0)
        return counts


def write_answers(folder: Path, answers: SavedEpisodes) -> None:
    arrays = {name: value for name, value in vars(answers).items() if value is not None}
    with atomic_write(folder / ANSWERS) as file:
        np.savez_compressed(file, format=FORMAT, **arrays)


def read_answers(folder: StrPath) -> SavedEpisodes | None:
    """Read a job's saved episodes, or return None if it didn't save them."""
    path = Path(folder) / ANSWERS
    if not path.exists():
        return None
    arrays: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in read_arrays(path).items()}
    require_format(path, arrays.get("format", FORMAT), FORMAT)
    if any(f.default is MISSING and f.name not in arrays for f in fields(SavedEpisodes)):
        raise InputError(f"{path} is damaged: run its job again.")
    return SavedEpisodes(**{f.name: arrays.get(f.name) for f in fields(SavedEpisodes)})  # type: ignore[arg-type]
