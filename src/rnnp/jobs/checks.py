"""Refusing a job's config before any job runs."""

import inspect
from typing import Any

from rnnp import pretrained
from rnnp.data.datasets import check_images, has_images
from rnnp.data.sampler import EpisodeSpec
from rnnp.errors import InputError, require_choice, require_count, require_flag
from rnnp.jobs.checkpoints import Metadata
from rnnp.jobs.instantiate import build_tester
from rnnp.process import launched_ranks

Config = dict[str, Any]

PRECISIONS = ("32-true", "16-mixed", "bf16-mixed", "32", "16", "bf16")
MOST_EPISODES = 10_000_000
FOLDER_SPLIT_KEYS = ("seed", "val_share", "test_share", "depth")
RESERVED_TRAINER_KEYS = {
    **dict.fromkeys(
        ("limit_val_batches", "limit_test_batches", "fast_dev_run", "overfit_batches"),
        "would score only part of the episodes: lower episodes or validation.episodes instead",
    ),
    **dict.fromkeys(
        ("callbacks", "plugins", "logger", "enable_checkpointing", "use_distributed_sampler"),
        "is managed by rnnp: leave it out",
    ),
}


def check_common(config: Config) -> None:
    EpisodeSpec.from_config(config)
    for key, minimum in ("episodes", 1), ("workers", 0), ("embedding_batch", 1):
        require_count(key, config[key], minimum)
    if config["episodes"] > MOST_EPISODES:
        raise InputError(f"episodes={config['episodes']} is over the limit of {MOST_EPISODES:,}.")
    require_choice("wandb.mode", config["wandb"]["mode"], ("offline", "online", "disabled"))
    _check_trainer(config["trainer"])


def _check_trainer(settings: Config) -> None:
    require_choice("trainer.precision", str(settings["precision"]), PRECISIONS)
    require_count("trainer.max_epochs", settings.get("max_epochs", 1))
    for key in settings.keys() - {"accelerator", "devices", "precision", "max_epochs"}:
        from pytorch_lightning import Trainer  # Slow to import, so only for an unusual key.

        if key in RESERVED_TRAINER_KEYS:
            raise InputError(f"trainer.{key} {RESERVED_TRAINER_KEYS[key]}.")
        if key not in inspect.signature(Trainer.__init__).parameters:
            raise InputError(
                f"Unknown key 'trainer.{key}': use an argument of Lightning's Trainer."
            )
    devices, launched = settings["devices"], launched_ranks()
    if launched and isinstance(devices, int) and devices > 0:
        expected = devices * settings.get("num_nodes", 1)
        if expected != launched.total:
            raise InputError(
                f"{launched.total} processes were launched, for {expected} devices: set "
                "trainer.devices to the processes per node, and trainer.num_nodes."
            )


def check_training(config: Config) -> None:
    if config["data"]["name"] == "features":
        raise InputError("Training needs images, and data=features has none: name other data.")
    if config["init"] in ("required", "auto"):
        raise InputError("This needs a run to start from: add init=FOLDER, or a checkpoint.")
    model = config["model"]["name"]
    if config["noise"] and model not in pretrained.MODELS:
        raise InputError(f"noise has no effect on model={model}: leave it out.")
    for key in "shots", "queries", "episodes":
        require_count(f"validation.{key}", config["validation"][key])
    check_images(config["data"])


def check_test(config: Config, metadata: Metadata) -> None:
    """`metadata` is the checkpoint's."""
    require_choice("split", config["split"], ("test", "val"))
    require_flag("normalize", config["normalize"])
    if config["normalize"] and (config["model"] or {}).get("name") == "feat":
        raise InputError(
            "normalize=true doesn't suit FEAT, whose adapter expects raw features: "
            "use model=protonet, or leave normalize out."
        )
    _check_test_data(config, metadata)
    tester = build_tester(config["tester"])
    tester.check(config["ways"], config["shots"])
    name, data = config["tester"]["name"], config["data"]
    if tester.needs_pixels and (data["name"] == "features" or not has_images(data)):
        raise InputError(
            f"tester={name} needs the images, and only features are here: "
            "give a data set of images, as in data=mini_imagenet data.path=FOLDER."
        )
    if tester.needs_pixels and config["normalize"]:
        raise InputError(f"tester={name} makes its own features: leave normalize out.")


def _check_test_data(config: Config, metadata: Metadata) -> None:
    data, trained_on = config["data"], metadata["data"] or {}
    if data["name"] == "features":
        if not data["path"]:
            raise InputError("data=features needs a file: add data.path=FILE.npz.")
        return
    if data["name"] == "folder" and data["path"] == trained_on.get("path"):
        for key in FOLDER_SPLIT_KEYS:
            if data[key] != trained_on.get(key, data[key]):
                raise InputError(
                    f"The checkpoint was trained on this folder with data.{key}={trained_on[key]}, "
                    f"and another split would test on its training classes: leave data.{key} out."
                )
    has_bundled_features = (
        config["checkpoint"] == pretrained.BUNDLED
        and data["name"] == trained_on["name"]
        and config["backbone"] == metadata["backbone"]
    )
    if has_images(data) or not has_bundled_features:
        check_images(data)
