"""The LightningModule that scores a tester on any number of devices, and writes the result."""

import time
from pathlib import Path

from pytorch_lightning import LightningModule

from rnnp.data.batches import EpisodeBatch
from rnnp.engine.rows import Rows
from rnnp.evaluation.metrics import COLUMNS
from rnnp.evaluation.scorer import Scorer
from rnnp.results import EXAMPLE, write_arrays, write_result


class Evaluation(LightningModule):
    def __init__(self, scorer: Scorer, folder: Path) -> None:
        super().__init__()
        self.scorer, self.folder = scorer, folder

    def on_test_epoch_start(self) -> None:
        episodes = self.scorer.batches.episodes
        self.scores = Rows(episodes, COLUMNS, self.trainer.world_size).to(self.device)
        self._started = time.perf_counter()

    def test_step(self, batch: EpisodeBatch) -> None:
        is_first = batch.episodes.number[0] == 0 and self.trainer.is_global_zero
        if is_first and (example := self.scorer.example(batch)):
            write_arrays(self.folder / EXAMPLE, example)
        self.scores.update(batch.episodes.number, self.scorer(batch))

    def on_test_epoch_end(self) -> None:
        table = self.scores.compute().cpu().numpy()
        seconds = time.perf_counter() - self._started
        result, per_episode = self.scorer.summary(table, seconds, self.device)
        self.log_dict(result.logged())
        if self.trainer.is_global_zero:
            write_result(self.folder, result, per_episode)
