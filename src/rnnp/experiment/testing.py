"""One test job, from its config to `result.json` and a W&B run."""

import json
from collections import OrderedDict
from dataclasses import asdict
from pathlib import Path

from rnnp.data.sampler import Protocol
from rnnp.episode import Tester
from rnnp.experiment.batches import EpisodeBatches
from rnnp.experiment.datamodule import FewShotData
from rnnp.experiment.evaluation import Evaluation
from rnnp.experiment.learner import Config
from rnnp.experiment.subject import SUBJECT_KEYS, LoadedSubject, load_subject
from rnnp.experiment.tracking import tracked
from rnnp.experiment.trainer import build_tester_trainer
from rnnp.results import Result, read_result

MOST_EPISODES_AT_ONCE = 128
BATCH_ELEMENTS = 2**23
SUBJECTS_KEPT = 2

_subjects: OrderedDict[str, LoadedSubject] = OrderedDict()


def run_test(config: Config, tester: Tester, folder: Path, command_id: str, name: str) -> Result:
    """Jobs with the same `command_id` share the networks and features that they load."""
    subject = _shared_subject(config, command_id)
    tester.check_backbone(subject.backbone_fingerprint)
    with tracked(config, folder, "test", name) as run:
        result = evaluate(config, subject, tester, folder)
        figures = {k: v for k, v in asdict(result).items() if isinstance(v, float)}
        run.config.update({"subject": asdict(result.subject), "fingerprints": result.fingerprints})
        run.log({f"test/{key}": value for key, value in figures.items()})
    return result


def evaluate(config: Config, subject: LoadedSubject, tester: Tester, folder: Path) -> Result:
    protocol = Protocol.from_config(config)
    size = (
        1 if tester.needs_pixels else episodes_at_once(protocol, subject.features.values.shape[1])
    )
    batches = EpisodeBatches(subject.features, protocol, config["episodes"], size)
    build_tester_trainer(config["trainer"], "Testing").test(
        Evaluation(config, subject, tester, folder),
        FewShotData(test=batches, workers=config["workers"]),
        verbose=False,
    )
    return read_result(folder)


def episodes_at_once(protocol: Protocol, dim: int) -> int:
    """Enough to outweigh Lightning's cost per step; few enough that the arrays stay small."""
    supports, queries = protocol.ways * protocol.shots, protocol.ways * protocol.queries
    gathered = (supports + queries) * dim
    clustered = supports * protocol.shots * protocol.ways * queries
    return max(1, min(MOST_EPISODES_AT_ONCE, BATCH_ELEMENTS // max(gathered, clustered)))


def _shared_subject(config: Config, command_id: str) -> LoadedSubject:
    key = json.dumps([command_id, config["trainer"]["precision"], *map(config.get, SUBJECT_KEYS)])
    if key not in _subjects:
        while len(_subjects) >= SUBJECTS_KEPT:
            _subjects.popitem(last=False)
        _subjects[key] = load_subject(config)
    return _subjects[key]
