"""Completing each job's config from its checkpoint."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rnnp import pretrained
from rnnp.data.datasets import default_image_size
from rnnp.errors import InputError, require_choice, require_count
from rnnp.jobs.checkpoints import Checkpoints, Metadata, Named
from rnnp.jobs.checks import Config, check_common, check_test, check_training
from rnnp.jobs.grid import Groups
from rnnp.nets.network import SMALLEST_IMAGE

BACKBONE_MODELS = ("pretrain", "protonet", "feat")


class Resolver:
    def __init__(self, command: str, groups: Groups) -> None:
        self._command = command
        self._groups = groups
        self._checkpoints = Checkpoints()
        self._automatic: list[tuple[Named, Config]] = []
        self._defaults: dict[tuple[str, str], Config] = {}

    def complete(self, config: Config, typed: Collection[str]) -> None:
        """`typed` holds the keys that the job's settings name."""
        check_common(config)
        config["noise"] = float(config["noise"])
        for node, key in (config["data"], "path"), (config.get("tester", {}), "weights"):
            if node.get(key) not in (None, pretrained.BUNDLED):
                node[key] = str(Path(str(node[key])).expanduser().absolute())
        if self._command == "train":
            self._complete_training(config, typed)
        else:
            self._complete_test(config, typed)

    def require_comparable(self) -> None:
        """`auto` may not give jobs different data or backbones, unless those were swept."""
        for part in "data", "backbone":
            found: dict[str, set[str]] = {}
            for named, config in self._automatic:
                found.setdefault(repr(getattr(named, part)), set()).add(_identify(config[part]))
            if any(len(kinds) > 1 for kinds in found.values()):
                choices = {
                    f"{c['model']['name']} on {_identify(c[part])} ({c['checkpoint']})"
                    for _, c in self._automatic
                }
                raise InputError(
                    f"checkpoint=auto would compare {' with '.join(sorted(choices))}: "
                    f"name the {part}, or the checkpoints."
                )

    def _complete_training(self, config: Config, typed: Collection[str]) -> None:
        backbone = self._named(config, "backbone", typed)
        check_training(config)
        inherited: Config = {}
        if config["init"] is not None:
            start = Named("protonet", {}, {})
            config["init"], metadata = self._checkpoints.resolve(str(config["init"]), start)
            _require_backbone(config["init"], metadata)
            if "backbone" not in typed and config["experiment"] is None:
                del backbone["family"]
            _require_agreement(config["init"], metadata, None, backbone)
            inherited = dict(metadata["backbone"])
            # A size chosen for other data doesn't carry over, unless the backbone stays frozen.
            other_data = (metadata["data"] or {}).get("name") != config["data"]["name"]
            if other_data and inherited["family"] != "timm" and config["model"]["name"] != "tranfs":
                inherited["image_size"] = None
        config["backbone"] = self._filled("backbone", inherited, backbone)
        _fill_backbone(config, imported=bool(inherited) and metadata["data"] is None)

    def _complete_test(self, config: Config, typed: Collection[str]) -> None:
        if "init" in config or "validation" in config or "max_epochs" in config["trainer"]:
            raise InputError("These settings are for training: use them with train.py.")
        if unused := [key for key in typed if key.startswith("model.")]:
            raise InputError(f"{unused[0]} has no effect on a test: set it when training.")
        model = config["model"].get("name")
        if model not in (None, *BACKBONE_MODELS):
            raise InputError(f"model={model} trains a tester: test it with tester={model}.")
        named = Named(model, *(self._named(config, part, typed) for part in ("backbone", "data")))
        setting = str(config["checkpoint"] or "auto")
        is_file = named.data.get("name") == "features"
        is_timm = named.backbone.get("family") == "timm"

        metadata: Metadata = {"model": None, "backbone": {}, "data": None}
        config["checkpoint"] = None
        if setting != "auto" or not (is_file or (is_timm and not model)):
            config["checkpoint"], metadata = self._checkpoints.resolve(setting, named)
            _require_backbone(config["checkpoint"], metadata)
            _require_agreement(config["checkpoint"], metadata, model, named.backbone)
            if setting == "auto":
                self._automatic.append((named, config))
        elif is_file and (model or named.backbone):
            raise InputError(
                "data=features has no model or backbone: leave them out, or name the checkpoint "
                "that made the features."
            )

        config["model"] = metadata["model"] and {"name": metadata["model"]["name"]}
        trained_on = metadata["data"] or {"name": "mini_imagenet"}
        inherited = {key: value for key, value in trained_on.items() if key != "download"}
        config["data"] = self._filled("data", inherited, named.data)
        config["backbone"] = None
        if metadata["backbone"] or named.backbone:
            config["backbone"] = self._filled("backbone", metadata["backbone"], named.backbone)
            _fill_backbone(config, imported=bool(metadata["model"]) and metadata["data"] is None)
        config["tester"].setdefault("name", config["tester"].get("_target_", "").rpartition(".")[2])
        check_test(config, metadata)

    def _named(self, config: Config, group: str, typed: Collection[str]) -> Config:
        """The group's settings that were typed, or that an experiment changed."""
        selector = _selector(group)
        defaults = self._group_defaults(group, config[group][selector])
        return {
            key: value
            for key, value in config[group].items()
            if value is not None
            and (key == selector or f"{group}.{key}" in typed or value != defaults.get(key))
        }

    def _filled(self, group: str, inherited: Mapping[str, Any], named: Config) -> Config:
        """The group's defaults, under the checkpoint's settings, under the named ones."""
        selector = _selector(group)
        choice = named.get(selector) or inherited[selector]
        defaults = self._group_defaults(group, choice)
        if extra := named.keys() - defaults.keys():
            raise InputError(f"{group}={choice} has no setting {group}.{min(extra)}: leave it out.")
        return defaults | (dict(inherited) if inherited.get(selector) == choice else {}) | named

    def _group_defaults(self, group: str, choice: str | None) -> Config:
        if choice is None:
            return {}
        if (group, choice) not in self._defaults:
            self._defaults[group, choice] = self._groups.file(group, choice)
        return self._defaults[group, choice]


def _fill_backbone(config: Config, imported: bool) -> None:
    backbone, data = config["backbone"], config["data"]
    if backbone["family"] == "timm":
        if not backbone["name"]:
            raise InputError(
                "backbone=timm needs a model: add backbone.name=resnet18.a1_in1k, say."
            )
    else:
        if backbone["image_size"] is None:
            backbone["image_size"] = default_image_size(data)
        # FEAT's copy of tiered-ImageNet is BGR, and its loader doesn't flip it.
        trained_on_bgr = imported and data["name"] == "tiered_imagenet"
        backbone["channels"] = backbone["channels"] or ("bgr" if trained_on_bgr else "rgb")
        require_choice("backbone.channels", backbone["channels"], ("rgb", "bgr"))
    if backbone["image_size"] is not None:
        require_count("backbone.image_size", backbone["image_size"], SMALLEST_IMAGE)


def _require_backbone(checkpoint: str, metadata: Metadata) -> None:
    if (model := metadata["model"]["name"]) not in BACKBONE_MODELS:
        raise InputError(
            f"{checkpoint} holds a tester, not a backbone: use it as tester={model} "
            "tester.weights=PATH."
        )


def _require_agreement(
    checkpoint: str, metadata: Metadata, model: str | None, backbone: Config
) -> None:
    for key, named, held in (
        ("model", model, metadata["model"]["name"]),
        ("backbone", backbone.get("family"), metadata["backbone"]["family"]),
        ("backbone.name", backbone.get("name"), metadata["backbone"].get("name")),
    ):
        if named not in (None, held):
            raise InputError(
                f"{key}={named} was named, but the checkpoint {checkpoint} holds {held}: "
                f"leave {key} out, or use another checkpoint."
            )


def _selector(group: str) -> str:
    return "family" if group == "backbone" else "name"


def _identify(part: Config) -> str:
    """A backbone or a data set, by what makes results on it comparable."""
    name = part.get("name") or part["family"]
    return f"{name} at {part['path']}" if name == "folder" else name
