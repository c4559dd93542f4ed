"""One test job, from its config to `result.json` and a W&B run."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from rnnp.data.sampler import EpisodeSpec
from rnnp.engine.embedding import Embedder
from rnnp.engine.loaders import AUTO, BatchData
from rnnp.engine.tracking import tracked
from rnnp.engine.trainer import prepare_process, uses_cuda
from rnnp.errors import InputError
from rnnp.evaluation.module import Evaluation
from rnnp.evaluation.normalization import prefers_normalized
from rnnp.evaluation.saving import save_features
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.setup import LoadedSetup, load_setup
from rnnp.jobs import Config, parts
from rnnp.jobs.checkpoints import tester_checkpoint, trained_classes
from rnnp.jobs.metrics import added_metrics
from rnnp.jobs.plan import Plan
from rnnp.jobs.trainer import job_trainer
from rnnp.results import read_result
from rnnp.util.reproducibility import seed_generators

SETUP_KEYS = ("checkpoint", "model", "backbone", "data", "split", "skip_trained_classes")
SETUPS_KEPT = 4
CONDITION_KEYS = ("ways", "shots", "queries", "noise", "corruption")

_setups: dict[str, LoadedSetup] = {}  # Oldest first.
_normalizations: dict[str, dict[str, Any]] = {}


def run_test(plan: Plan, key: str, shared: Path, command_id: str) -> None:
    """Run a test job. Those of one `command_id` share what they load, and the folder `shared`."""
    prepare_process()
    config, folder = plan.jobs[key], plan.folder / key
    setup = _shared_setup(config, command_id)
    chosen = _normalization(plan, config, command_id) if config["normalize"] == "best" else None
    normalize = chosen["normalize"] if chosen else config["normalize"]
    spec, on_gpu = parts.build_spec(config), uses_cuda(config["trainer"])
    scorer = _scorer(config, setup, spec, config["episodes"], normalize, on_gpu)
    scorer.normalization = chosen
    features_file = None
    if config["save_episodes"]:
        source = parts.build_source(config["data"])
        features_file = save_features(shared, setup, source, config["split"])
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
        run.config.update({name: asdict(result)[name] for name in about})
        run.log(result.logged())


def _scorer(
    config: Config,
    setup: LoadedSetup,
    spec: EpisodeSpec,
    episodes: int,
    normalize: bool,
    on_gpu: bool = False,
) -> Scorer:
    seed_generators(spec.seed)
    tester, evidence = parts.build_tester(config["tester"]), config["tester"].get("evidence")
    return Scorer(
        tester, setup, spec, episodes, normalize, config, on_gpu=on_gpu, evidence=evidence
    )


def _normalization(plan: Plan, config: Config, command_id: str) -> dict[str, Any]:
    """Choose one normalisation for all the conditions under which the plan tests this method.

    Choosing for each condition would tell the tester how noisy its labels are.
    """

    def method(job: Config) -> list[Any]:
        return [job[key] for key in ("tester", "normalize", "episodes", *SETUP_KEYS)]

    if (key := repr([command_id, method(config)])) in _normalizations:
        return _normalizations[key]
    own = (job for job in plan.jobs.values() if method(job) == method(config))
    conditions = {repr([job[name] for name in CONDITION_KEYS]): job for job in own}
    specs = [parts.build_spec(job) for job in conditions.values()]

    def choose(trial: Config) -> dict[str, Any]:
        scorer_for = partial(_scorer, trial, _shared_setup(trial, command_id))
        return {
            "normalize": prefers_normalized(scorer_for, specs, config["episodes"]),
            "chosen_on": "validation classes" if trial["split"] == "val" else "other episodes",
        }

    validation = config | {"split": "val"}
    if val_path := config["data"].get("val_path"):
        chosen = choose(validation | {"data": config["data"] | {"path": val_path}})
    else:
        try:
            chosen = choose(config if parts.is_feature_file(config["data"]) else validation)
        except InputError:  # The data has no validation classes, or too few.
            chosen = choose(config)
    return _normalizations.setdefault(key, chosen)


def _shared_setup(config: Config, command_id: str) -> LoadedSetup:
    """Load the job's network and features, unless a recent job of this command has done so."""
    tester, precision = tester_checkpoint(config), str(config["trainer"]["precision"])
    key = repr([command_id, precision, tester and tester.path, *map(config.get, SETUP_KEYS)])
    if key not in _setups:
        while len(_setups) >= SETUPS_KEPT:
            del _setups[next(iter(_setups))]
        checkpoint, backbone = config["checkpoint"], config["backbone"]
        trained = trained_classes(config)
        seed_generators(0)  # A backbone with no trained weights is the same in every job.
        setup = load_setup(
            parts.build_source(config["data"]),
            config["data"]["name"],
            config["split"],
            parts.build_spec(config),
            backbone and parts.build_backbone(backbone, weights=not checkpoint),
            checkpoint,
            config["model"] and config["model"]["name"],
            Embedder(config["embedding_batch"], config["workers"], config["trainer"]),
            precision,
            trained,
            skip_trained=config["skip_trained_classes"],
        )
        training = tester.training if tester else None
        description = replace(setup.description, tester_training=training or None)
        _setups[key] = replace(setup, description=description)
    return _setups[key]
