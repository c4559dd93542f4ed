"""Running one test job, from its config to `result.json` and a W&B run."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from rnnp.engine.embedding import Embedder
from rnnp.engine.loaders import AUTO, BatchData
from rnnp.engine.tracking import tracked
from rnnp.engine.trainer import prepare_process, uses_cuda
from rnnp.evaluation.module import Evaluation
from rnnp.evaluation.saving import save_features
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.setup import LoadedSetup, load_setup
from rnnp.jobs import Config, parts
from rnnp.jobs.checkpoints import tester_checkpoint, trained_classes
from rnnp.jobs.metrics import added_metrics
from rnnp.jobs.normalization import choose_normalization
from rnnp.jobs.plan import Plan
from rnnp.jobs.trainer import job_trainer
from rnnp.results import read_result
from rnnp.util.reproducibility import seed_generators

SETUP_KEYS = ("checkpoint", "model", "backbone", "data", "split", "skip_trained_classes")
SETUPS_KEPT = 4

_setups: dict[str, LoadedSetup] = {}  # The oldest comes first.
_normalizations: dict[str, dict[str, Any]] = {}


def run_test(plan: Plan, key: str, shared: Path, command_id: str) -> None:
    """Run a test job. Jobs of one `command_id` reuse features, and save them in `shared`."""
    prepare_process()
    config, folder = plan.jobs[key], plan.folder / key
    chosen = _normalization(plan, config, command_id) if config["normalize"] == "best" else None
    normalize = (chosen or config)["normalize"]
    scorer = _scorer(config | {"normalize": normalize}, command_id, uses_cuda(config["trainer"]))
    scorer.record, scorer.normalization = config, chosen
    features_file = None
    if config["save_episodes"]:
        source = parts.build_source(config["data"])
        features_file = save_features(shared, scorer.loaded, source, config["split"])
    with tracked(config["wandb"], folder, "test", plan.name(key), config) as run:
        fixed = {"trainer": config["trainer"] | {"precision": "32-true", "fast_dev_run": False}}
        # Inference mode would stop the testers that fine-tune.
        trainer = job_trainer(config | fixed, folder, "Testing", inference_mode=False)
        # Drawing row numbers takes less time than starting a worker does.
        workers = 0 if config["workers"] == AUTO else config["workers"]
        data = BatchData(test=scorer.batches, workers=workers)
        evaluation = Evaluation(scorer, folder, features_file, added_metrics(config))
        trainer.test(evaluation, data, verbose=False)
        result = read_result(folder)
        about = "subject", "fingerprints", "transductive", "normalization", "code"
        run.config.update({name: value for name, value in asdict(result).items() if name in about})
        run.log(result.logged())


def _scorer(config: Config, command_id: str, on_gpu: bool = False) -> Scorer:
    setup, spec = _shared_setup(config, command_id), parts.build_spec(config)
    seed_generators(spec.seed)
    tester, evidence = parts.build_tester(config["tester"]), config["tester"].get("evidence")
    episodes, normalize = config["episodes"], config["normalize"]
    return Scorer(
        tester, setup, spec, episodes, normalize, config, on_gpu=on_gpu, evidence=evidence
    )


def _normalization(plan: Plan, config: Config, command_id: str) -> dict[str, Any]:
    """Choose the job's normalisation, or reuse this command's choice for the same method."""

    def method(job: Config) -> list[Any]:
        return [job[key] for key in ("tester", "normalize", "episodes", *SETUP_KEYS)]

    if (key := repr([command_id, method(config)])) not in _normalizations:
        jobs = [job for job in plan.jobs.values() if method(job) == method(config)]
        _normalizations[key] = choose_normalization(jobs, partial(_scorer, command_id=command_id))
    return _normalizations[key]


def _shared_setup(config: Config, command_id: str) -> LoadedSetup:
    """Load the job's network and features, unless a recent job of this command has done so."""
    tester, precision = tester_checkpoint(config), str(config["trainer"]["precision"])
    key = repr([command_id, precision, tester and tester.path, *map(config.get, SETUP_KEYS)])
    if key not in _setups:
        while len(_setups) >= SETUPS_KEPT:
            del _setups[next(iter(_setups))]
        trained, node = trained_classes(config), config["backbone"]
        seed_generators(0)  # This gives an untrained backbone the same weights in every job.
        source, spec = parts.build_source(config["data"]), parts.build_spec(config)
        backbone = node and parts.build_backbone(node, weights=not config["checkpoint"])
        embedder = Embedder(config["embedding_batch"], config["workers"], config["trainer"])
        setup = load_setup(config, source, spec, backbone, embedder, trained)
        training = tester.training if tester else None
        description = replace(setup.description, tester_training=training or None)
        _setups[key] = replace(setup, description=description)
    return _setups[key]
