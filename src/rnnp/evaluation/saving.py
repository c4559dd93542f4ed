"""Writing a job's features, episodes and answers for other programs, for `save_episodes=true`."""

import io
import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from rnnp.answers import SavedEpisodes, write_answers
from rnnp.data.datasets import DataSource
from rnnp.data.features import write_features
from rnnp.engine.rows import Rows
from rnnp.errors import InputError
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.scores import Answered
from rnnp.evaluation.setup import LoadedSetup
from rnnp.results import require_whole
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import from_common_folder

PICTURE_SIZE, PICTURE_QUALITY = 96, 90


def save_features(folder: Path, setup: LoadedSetup, source: DataSource, split: str) -> Path:
    """Write the feature file that a sweep's jobs share, unless another job has written it."""
    key = fingerprint(setup.features_fingerprint, setup.features.classes, source.settings)
    path = folder / f"features-{key}.npz"
    try:
        require_whole(path)
    except InputError:
        files = None if setup.description.features == "bundled" else source.files(split)
        if files is not None and setup.image_rows is not None:
            files = [files[row] for row in setup.image_rows.tolist()]
        write_features(path, setup.features, files=files and from_common_folder(files))
    return path


class AnswerSheet(Rows):
    """Collects a tester's answers from all ranks, and writes them beside their episodes."""

    def __init__(self, scorer: Scorer, features_file: Path, ranks: int) -> None:
        spec, self.batches, self.loaded = scorer.spec, scorer.batches, scorer.loaded
        self.features_file, self.ways = features_file, spec.most_ways
        self.supports, self.queries = self.ways * spec.most_shots, self.ways * spec.most_queries
        super().__init__(self.batches.episodes, 2 * self.queries + self.supports, ranks)

    def update(self, batch: Answered) -> None:  # type: ignore[override]
        """Keep a row for each episode: the confidences, the answers and the label qualities."""
        quality = batch.undefined(self.supports)
        if (own := batch.label_quality) is not None:
            quality[:, : own.shape[1]] = own.masked_fill(~batch.present, torch.nan)
        answers = (pad(part, (0, self.queries - part.shape[1])) for part in batch.top_class)
        super().update(batch.episodes.number, torch.cat([*answers, quality], 1))

    def write(self, folder: Path, table: np.ndarray, pictured: int) -> None:
        """Write the answers in the gathered `table`, with the images of episode `pictured`."""
        confidence, answer, quality = np.split(table, [self.queries, 2 * self.queries], 1)
        features = self.loaded.features
        support, given, truth, query, target = self._episodes()
        labels = features.labels.astype(np.int32)
        ways, is_real = np.full((len(query), self.ways), -1, np.int32), target >= 0
        ways[is_real.nonzero()[0], target[is_real]] = labels[query[is_real]]
        answers = SavedEpisodes(
            classes=np.array(features.classes),
            ways=ways,
            support=np.where(given < 0, -1, support),
            given=given,
            truth=truth,
            support_class=np.where(given < 0, -1, labels[support]),
            query=np.where(is_real, query, -1),
            target=target,
            answer=np.where(is_real, answer, -1).astype(np.int32),
            confidence=np.where(is_real, confidence, np.nan),
            features_file=Path(os.path.relpath(self.features_file, folder)).as_posix(),
            pictured=pictured,
            label_quality=None if np.isnan(quality).all() else quality,
            support_images=self._pictures(support[pictured, given[pictured] >= 0]),
            query_images=self._pictures(query[pictured, is_real[pictured]]),
        )
        write_answers(folder, answers)

    def _episodes(self) -> list[np.ndarray]:
        """Draw all the episodes again, and return their support, given, truth, query and target."""
        widths = *[self.supports] * 3, *[self.queries] * 2
        arrays = [np.full((self.batches.episodes, width), -1, np.int32) for width in widths]
        for index in range(len(self.batches)):
            number, *parts = (part.numpy() for part in self.batches[index].episodes)
            for whole, part in zip(arrays, parts, strict=True):
                whole[number, : part.shape[1]] = part
        return arrays

    def _pictures(self, rows: np.ndarray) -> np.ndarray | None:
        if self.loaded.images is None:
            return None
        return np.array([*map(_small_jpeg, self.loaded.pixels(torch.tensor(rows).long()))])


def _small_jpeg(pixels: Tensor) -> bytes:
    image = Image.fromarray(pixels.movedim(0, -1).numpy())
    image.thumbnail((PICTURE_SIZE, PICTURE_SIZE))
    image.save(file := io.BytesIO(), "JPEG", quality=PICTURE_QUALITY)
    return file.getvalue()
