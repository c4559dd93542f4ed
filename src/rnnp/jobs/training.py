"""Running one training job, from its config to `best.ckpt`."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from rnnp.data.sources.feature_file import FeatureFile
from rnnp.engine.checkpointing import KeepBestAndLast
from rnnp.engine.datamodule import FewShotData, Validation
from rnnp.engine.embedding import Embedder
from rnnp.engine.tracking import tracked
from rnnp.engine.trainer import prepare_process
from rnnp.errors import InputError
from rnnp.jobs import Config, parts
from rnnp.jobs.checkpoints import if_sound, trained_classes
from rnnp.jobs.plan import weights_path
from rnnp.jobs.trainer import job_trainer
from rnnp.models.learner import Learner
from rnnp.nets.checkpoint import BEST, FINISHED, LAST, Role, read_checkpoint
from rnnp.nets.network import Network
from rnnp.nets.resnet12 import restart_drop_ramp
from rnnp.util.arguments import map_values, storable, takes
from rnnp.util.files import write_json
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import absolute_path, without_paths
from rnnp.util.reproducibility import seed_generators

# These keys name a run, or say where it runs and logs, so they are no part of its recipe.
INCIDENTAL = ("experiment", "resume", "wandb", "logger", "workers", "embedding_batch", "save_every")


def train(config: Config, folder: Path, name: str) -> None:
    """Train into `folder`, going on from its last checkpoint if it has one."""
    prepare_process()
    last, is_dev_run = folder / LAST, config["trainer"].get("fast_dev_run")
    if is_dev_run and last.exists():
        raise InputError("trainer.fast_dev_run is for a new run: leave it out when resuming.")
    _require_resumable(config, folder)
    data = build_data(config)
    learner = build_learner(config, data)
    learner.inherited_classes |= trained_classes(config, last if last.exists() else None)
    recipe = {key: value for key, value in config.items() if key not in ("seed", *INCIDENTAL)}
    learner.recipe = fingerprint(map_values(_identified, recipe))
    data.prepare_for(learner)
    with tracked(config["wandb"], folder, "train", name, config) as run:
        # A spawned rank can't attach to a disabled run, and would start one of its own.
        loggers = [] if run.disabled else [WandbLogger(experiment=run)]
        keeper = KeepBestAndLast(folder, config["save_every"])
        trainer = job_trainer(config, folder, "Epoch", [keeper, *loggers])
        trainer.fit(learner, data, ckpt_path=last if last.exists() else None, weights_only=True)
        if config["wandb"].get("log_model") and (folder / BEST).exists():
            run.log_artifact(folder / BEST, f"model-{run.id}", "model", aliases=["best"])
    if trainer.is_global_zero:
        if is_dev_run:  # Such a run saves no checkpoint.
            best = without_paths(storable(learner.metadata))
        else:
            best = read_checkpoint(folder).metadata
        finished = datetime.now(UTC).isoformat()
        write_json(folder / FINISHED, {"val_accuracy": None} | best | {"finished": finished})


def _identified(setting: Any) -> Any:
    """Replace a path by a hash of its content, since different files may have the same name."""
    if absolute_path(setting) and (start := if_sound(Path(setting))):
        # Use a checkpoint's recipe, so that reports pool runs whose starts differ only in seed.
        if recipe := start.training.get("recipe"):
            return recipe, start.path.name == LAST
        return fingerprint(*(values.float().numpy() for _, values in sorted(start.weights.items())))
    if absolute_path(setting) and Path(setting).is_file():
        with Path(setting).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return without_paths(setting)


def _require_resumable(config: Config, folder: Path) -> None:
    """Refuse to resume if one checkpoint is damaged or missing, as that would lose the other."""
    best, last = (if_sound(folder / name) for name in (BEST, LAST))
    if (best and last) or not any((folder / name).exists() for name in (BEST, LAST)):
        return
    is_first = best and best.training.get("epochs", 1) == 1
    if is_first and not any((folder / name).exists() for name in (LAST, FINISHED)):
        return  # The run was killed between its first two saves, so little is lost.
    remedy = f"delete {BEST} and {LAST}, and resume to train from the start"
    if sound := best or last:
        remedy = f"start a new run. {sound.path} is sound"
        if sound.metadata["role"] != Role.TESTER:
            remedy += f": to go on from it, add init={folder if best else sound.path}"
        elif config.get("tester"):
            remedy += f": to go on from it, add tester.weights={sound.path}"
    lost = folder / (LAST if best else BEST)
    raise InputError(
        f"{lost} is {'damaged' if lost.exists() else 'missing'}: copy it again, or {remedy}."
    )


def build_data(config: Config) -> FewShotData:
    return FewShotData(
        parts.build_source(config["data"]),
        parts.build_spec(config),
        config["episodes"],
        Validation(**config["validation"]),
        config["workers"],
        Embedder(config["embedding_batch"], config["workers"], config["trainer"]),
    )


def build_learner(config: Config, data: FewShotData, *, to_check: bool = False) -> Learner:
    """Build the model. With `to_check`, open no images and download no weights."""
    seed_generators(config["seed"])
    kind = parts.import_target("model", config["model"], Learner)
    given: dict[str, Any] = {"backbone": None, "network": None}
    start = read_checkpoint(init) if (init := weights_path(config)) else None
    if config["backbone"]:
        backbone = parts.build_backbone(config["backbone"], weights=not (to_check or start))
        given["backbone"] = backbone
        if kind.meta_trains:
            given["network"] = start.network(backbone) if start else Network(backbone)
        elif start:
            start.load_into(backbone, "network.backbone.")
            restart_drop_ramp(backbone)
        if takes(kind, "classes"):
            given["classes"] = 2 if to_check else data.classes(backbone.geometry)
    if kind.meta_trains:
        is_file = isinstance(data.source, FeatureFile)
        dim = data.features("train", None).values.shape[1] if is_file else given["backbone"].dim
        given["tester"] = parts.build_tester(config["tester"], dim=dim, ways=data.spec.most_ways)
    learner = parts.build("model", config["model"], Learner, **given)
    if start and start.metadata["data"].items() <= config["data"].items():
        learner.take_heads(start)
    learner.metadata |= {key: config[key] for key in ("model", "data", "tester") if config.get(key)}
    return learner
