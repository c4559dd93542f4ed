"""Upgrading the plans, results and checkpoints that earlier releases stored, as they are read.

Nothing that reads them has to know an earlier format, or expect a key to be missing. When a command
gets a new key, add it to `ADDED_TO_TRAINING` or `ADDED_TO_TESTING`.
"""

from typing import Any

from rnnp.util.paths import text_without_paths, without_paths

# An earlier release's configs may lack these keys. Each value keeps that release's behaviour.
ADDED_TO_TRAINING = {"save_every": 1}
ADDED_TO_TESTING = {"baseline": None, "skip_trained_classes": False, "save_episodes": False}
ORACLE = "rnnp.testers.nnp.Oracle"
# Format 1 named each part of a job without its `_target_`.
TARGETS = {
    "backbone": {
        "conv4": "rnnp.nets.conv4.conv4",
        "resnet12": "rnnp.nets.resnet12.resnet12",
        "timm": "rnnp.nets.timm_backbone.timm_backbone",
    },
    "data": {
        "features": "rnnp.data.sources.feature_file.FeatureFile",
        "folder": "rnnp.data.sources.own_folder.OwnFolder",
        "glyphs": "rnnp.data.sources.glyphs.Glyphs",
        "mini_imagenet": "rnnp.data.sources.benchmark_copy.BenchmarkCopy",
        "tiered_imagenet": "rnnp.data.sources.benchmark_copy.BenchmarkCopy",
    },
    "model": {
        "feat": "rnnp.models.feat.Feat",
        "pretrain": "rnnp.models.pretrain.Pretrain",
        "protonet": "rnnp.models.protonet.ProtoNet",
        "sieve": "rnnp.models.sieve.SieveLearner",
        "tranfs": "rnnp.models.meta_learner.MetaLearner",
    },
    "corruption": {
        name: f"rnnp.data.corruption.{name.title()}"
        for name in ("permute", "symmetric", "paired", "outlier", "flip", "given")
    },
    "tester": {"oracle": ORACLE},
}


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a job's config, from a plan or a result. One that is up to date is unchanged."""
    is_training = "init" in config
    added: dict[str, Any] = ADDED_TO_TRAINING if is_training else ADDED_TO_TESTING
    config = config | {key: value for key, value in added.items() if key not in config}
    if not isinstance(config.get("corruption"), str):  # Only format 1 stored a plain name.
        return config
    config["corruption"] = {"name": config["corruption"]}
    for group, targets in TARGETS.items():
        node = config.get(group) or {}
        target = targets.get(node.get("family") or node.get("name", ""))
        if target and (is_training or group != "model"):  # A test only names its model.
            config[group] = node | {"_target_": target}
    if config.get("backbone"):
        config["backbone"] = upgraded_backbone(config["backbone"])
        if not is_training:  # A report would otherwise take it for a different backbone.
            config["backbone"].setdefault("weights", None)
    if is_training and config["model"]["name"] == "tranfs":
        config["tester"] = {"name": "tranfs", "_target_": "rnnp.testers.TraNFS", "weights": None}
    return config


def upgraded_result(content: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the content of `result.json`. Format 1 had fewer keys, and kept absolute paths."""
    if content["format"] > 1:
        return content
    config, setup = upgraded_config(content["config"]), content["subject"]
    is_embedded = setup["features"] == "embedded"
    setup = setup | {
        "backbone": without_paths(setup["backbone"]),
        "checkpoint": without_paths(setup["checkpoint"]),
        "notes": [text_without_paths(note, config) for note in setup["notes"]],
        "precision": str(config["trainer"]["precision"]) if is_embedded else None,
    }
    return content | {
        "config": without_paths(config),
        "subject": setup,
        "uses_truth": config["tester"].get("_target_") == ORACLE,
        "uses_given_labels": config["corruption"]["name"] == "given",
    }


def upgraded_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the metadata of a checkpoint, or the content of `run.json`."""
    if metadata["format"] > 1:
        return metadata
    added: dict[str, dict[str, Any]] = {
        "pretrain": {"role": "pretraining"},
        "sieve": {"role": "tester"},
        "tranfs": {"role": "tester", "tester": {"name": "tranfs"}},
    }
    name = metadata["model"]["name"]
    if metadata.get("backbone"):
        metadata = metadata | {"backbone": upgraded_backbone(metadata["backbone"])}
    return metadata | {"format": 2, "role": "model", "adapts": name == "feat"} | added.get(name, {})


def upgraded_backbone(settings: dict[str, Any]) -> dict[str, Any]:
    """Keep the central crop that format 1 gave every timm model, whatever it asked for."""
    return {"crop_mode": "center"} | settings if settings.get("family") == "timm" else settings
