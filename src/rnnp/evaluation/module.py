"""The LightningModule that scores a tester on any number of devices, and writes the result."""

import time
from collections.abc import Mapping
from pathlib import Path

from pytorch_lightning import LightningModule

from rnnp.data.batches import DrawnBatch
from rnnp.engine.rows import Rows
from rnnp.errors import InputError
from rnnp.evaluation.added_metrics import AddedMetric, AddedMetrics
from rnnp.evaluation.saving import AnswerSheet
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.scores import COLUMNS, score_episodes, summarise
from rnnp.results import EXAMPLE, Result, read_result, typical_episode, write_arrays, write_result

ROUNDING = 0.02  # Another device may move an accuracy by this many points, as near ties flip.


class Evaluation(LightningModule):
    """Runs a test and writes its result, with any `added` metrics beside the built-in ones.

    With a `features_file`, it also saves the episodes.
    """

    def __init__(
        self,
        scorer: Scorer,
        folder: Path,
        features_file: Path | None = None,
        added: Mapping[str, AddedMetric] | None = None,
    ) -> None:
        super().__init__()
        self.scorer, self.folder = scorer, folder
        self.features_file, self.added = features_file, added

    def on_test_epoch_start(self) -> None:
        scorer, ranks = self.scorer, self.trainer.world_size
        episodes = scorer.batches.episodes
        self.scores = Rows(episodes, COLUMNS, ranks)
        self.further = self.added and AddedMetrics(self.added, scorer.spec, episodes, ranks)
        self.sheet = self.features_file and AnswerSheet(scorer, self.features_file, ranks)
        self._started = time.perf_counter()

    def test_step(self, batch: DrawnBatch) -> None:
        answered = self.scorer(batch)
        self.scores.update(answered.episodes.number, score_episodes(answered))
        for metric in self.further, self.sheet:
            if metric:
                metric.update(answered)

    def on_test_epoch_end(self) -> None:
        figures, each = summarise(self.scores.gathered())
        seconds = time.perf_counter() - self._started
        if self.further:
            added, of_each = self.further.compute()
            figures, each = figures | added, each | of_each
        result = self.scorer.result(figures, seconds, self.device)
        answers = self.sheet.gathered().cpu().numpy() if self.sheet else None
        self.log_dict(result.logged())
        if not self.trainer.is_global_zero:
            return
        if self.sheet:
            self._require_as_before(result)
        typical = typical_episode(each["accuracy"] - each["baseline_accuracy"])
        if example := self.scorer.example(typical, self.device):
            write_arrays(self.folder / EXAMPLE, example)
        if self.sheet and answers is not None:
            self.sheet.write(self.folder, answers, typical)
        write_result(self.folder, result, each)

    def _require_as_before(self, result: Result) -> None:
        """Stop if a finished job that runs again, to save its episodes, now scores differently."""
        try:
            before = read_result(self.folder).accuracy
        except InputError:  # The job has no earlier result.
            return
        if abs(result.accuracy - before) > ROUNDING:
            raise InputError(
                f"The job in {self.folder} scored {before:.2f}%, and now {result.accuracy:.2f}%, "
                "so its data, weights or tester changed: to save episodes, run it in a new folder."
            )
