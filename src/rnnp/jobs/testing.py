"""One test job, from its config to `result.json` and a W&B run."""

import json
from collections import OrderedDict
from dataclasses import asdict
from pathlib import Path

from rnnp.data.batches import EpisodeBatches
from rnnp.data.sampler import EpisodeSpec
from rnnp.engine import Config
from rnnp.engine.datamodule import FewShotData
from rnnp.engine.tracking import tracked
from rnnp.engine.trainer import build_tester_trainer
from rnnp.episode import Tester
from rnnp.evaluation.module import Evaluation
from rnnp.evaluation.setup import SETUP_KEYS, LoadedSetup, load_setup
from rnnp.results import Result, read_result

MOST_EPISODES_AT_ONCE = 128
BATCH_ELEMENTS = 2**23
SETUPS_KEPT = 2

_setups: OrderedDict[str, LoadedSetup] = OrderedDict()


def run_test(config: Config, tester: Tester, folder: Path, command_id: str, name: str) -> Result:
    """Jobs with the same `command_id` share the networks and features that they load."""
    subject = _shared_setup(config, command_id)
    tester.check_backbone(subject.backbone_fingerprint)
    with tracked(config, folder, "test", name) as run:
        result = evaluate(config, subject, tester, folder)
        figures = {k: v for k, v in asdict(result).items() if isinstance(v, float)}
        run.config.update({"subject": asdict(result.subject), "fingerprints": result.fingerprints})
        run.log({f"test/{key}": value for key, value in figures.items()})
    return result


def evaluate(config: Config, subject: LoadedSetup, tester: Tester, folder: Path) -> Result:
    spec = EpisodeSpec.from_config(config)
    size = 1 if tester.needs_pixels else episodes_at_once(spec, subject.features.values.shape[1])
    batches = EpisodeBatches(subject.features, spec, config["episodes"], size)
    build_tester_trainer(config["trainer"], "Testing").test(
        Evaluation(config, subject, tester, folder),
        FewShotData(test=batches, workers=config["workers"]),
        verbose=False,
    )
    return read_result(folder)


def episodes_at_once(spec: EpisodeSpec, dim: int) -> int:
    """Enough to outweigh Lightning's cost per step; few enough that the arrays stay small."""
    supports, queries = spec.ways * spec.shots, spec.ways * spec.queries
    gathered = (supports + queries) * dim
    clustered = supports * spec.shots * spec.ways * queries
    return max(1, min(MOST_EPISODES_AT_ONCE, BATCH_ELEMENTS // max(gathered, clustered)))


def _shared_setup(config: Config, command_id: str) -> LoadedSetup:
    key = json.dumps([command_id, config["trainer"]["precision"], *map(config.get, SETUP_KEYS)])
    if key not in _setups:
        while len(_setups) >= SETUPS_KEPT:
            _setups.popitem(last=False)
        _setups[key] = load_setup(config)
    return _setups[key]
