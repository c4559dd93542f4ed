"""Building each part from its node of a job's config: a `_target_`, and the arguments for it.

Unlike Hydra's `instantiate`, this requires each target to subclass its part's base class, and turns
a fault in a YAML file into a one-line error. Only configs name targets: a checkpoint never does.
"""

import pkgutil
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, TypeVar

from torch import nn

from rnnp.data.corruption import Corruption
from rnnp.data.datasets import DataSource
from rnnp.data.sampler import EpisodeSpec
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.episode import Tester
from rnnp.errors import InputError, describe
from rnnp.jobs import Config
from rnnp.nets.backbone import Backbone
from rnnp.nets.network import BACKBONES
from rnnp.nets.weights import load_state_dict_file
from rnnp.testers.learned import load_meta_trained, read_meta_trained
from rnnp.util.arguments import accepted, storable, takes
from rnnp.util.fingerprint import fingerprint, source_of

Part = TypeVar("Part")
TARGET = "_target_"
PREPROCESSING = ("image_size", "channels", "mean", "deviation")


def import_target(group: str, node: Config, base: type | None = None) -> Any:
    """Import the node's target. With a `base`, it must be a subclass of that."""
    if not isinstance(node, dict) or not node.get(TARGET):
        raise InputError(f"The YAML file of {group} has no _target_: add `_target_: module.Class`.")
    try:
        target = pkgutil.resolve_name(str(node[TARGET]))
    except Exception as error:  # Importing runs the user's module.
        raise InputError(
            f"Cannot import the _target_ of {group}, {node[TARGET]} ({describe(error)}): check it, "
            "and put its file in the current folder or in the one given by --config-dir."
        ) from error
    if not (isinstance(target, type) and issubclass(target, base) if base else callable(target)):
        kind = f"subclass of {base.__module__}.{base.__name__}" if base else "class or a function"
        raise InputError(f"The _target_ of {group}, {node[TARGET]}, must be a {kind}.")
    return target


def bind(
    group: str, node: Config, base: type | None = None, ours: Collection[str] = ()
) -> partial[Any]:
    """Import the node's target, and bind the node's settings to it without calling it.

    `ours` lists the keys that rnnp reads itself. The target gets one only if it has that parameter.
    """
    target = import_target(group, node, base)
    keys = [key for key in node if key != TARGET and (key not in ours or takes(target, key))]
    return partial(target, **{key: _nested(f"{group}.{key}", node[key]) for key in keys})


def build(
    group: str,
    node: Config,
    base: type[Part] | None = None,
    ours: Collection[str] = ("name",),
    **offered: Any,
) -> Part:
    """Call the target with the node's settings, and any `offered` argument that it takes."""
    bound = bind(group, node, base, ours)
    try:
        return bound(**accepted(bound.func, offered) | bound.keywords)
    except InputError:
        raise
    except Exception as error:
        cause = describe(error)
        raise InputError(f"{node[TARGET]} refuses the settings of {group}: {cause}") from error


def build_source(node: Config) -> DataSource:
    return build("data", node, DataSource)


def source_class(data: Config) -> type[DataSource]:
    return import_target("data", data, DataSource)


def is_feature_file(data: Config) -> bool:
    return issubclass(source_class(data), FeatureFile)


def has_own_weights(backbone: Config) -> bool:
    """Tell whether the backbone is trained already, and so needs no checkpoint."""
    return bool(backbone.get("pretrained") or backbone.get("weights"))


def build_spec(config: Config) -> EpisodeSpec:
    node = dict(config["corruption"])
    for key in "ways", "shots", "noise":  # A result records the job's own values of these.
        if (value := node.pop(key, config[key])) != config[key]:
            raise InputError(f"corruption.{key} is a setting of the job: write {key}={value}.")
    return EpisodeSpec(
        **{key: config[key] for key in ("ways", "shots", "queries", "noise", "seed")},
        corruption=partial(build, "corruption", node, Corruption),
    )


def build_tester(node: Config, **shape: int) -> Tester:
    """Build a tester. `shape` is the `dim` and `ways` to train it for, if it has no weights yet."""
    kind, trained = import_target("tester", node, Tester), None
    if node.get("weights") and not takes(kind, "weights"):
        trained = read_meta_trained(node["weights"])
        shape = trained.metadata["network"]
    tester = build("tester", node, Tester, ("name", "display_name", "weights", "evidence"), **shape)
    if trained:
        load_meta_trained(tester, trained)
    return tester


def build_backbone(node: Config, *, weights: bool = True) -> Backbone:
    """Build a backbone. Pass `weights=False` if a checkpoint will supply its weights."""
    built = node | {"pretrained": False} if "pretrained" in node and not weights else node
    built = {key: value for key, value in built.items() if key != "weights"}
    backbone: Any = build("backbone", built, None, ("family", "pretrained", *PREPROCESSING))
    if not isinstance(backbone, nn.Module):
        raise InputError(f"The _target_ of backbone, {node[TARGET]}, must give a torch.nn.Module.")
    target = import_target("backbone", node)
    given = {key: node[key] for key in PREPROCESSING if node.get(key) is not None}
    if not isinstance(backbone, Backbone):
        backbone = Backbone.of(backbone, **given)
    elif unused := [k for k, v in given.items() if v != "rgb" and not takes(target, k)]:
        raise InputError(f"This backbone sets its own {unused[0]}: leave backbone.{unused[0]} out.")
    if target not in BACKBONES.values():
        # The feature cache must notice a change to a user's backbone, in its code or settings.
        own = {key: value for key, value in built.items() if key != "pretrained"}
        backbone.code_fingerprint = fingerprint(backbone.code_fingerprint, own, source_of(target))
    elif "config" in backbone.settings:  # Keep a timm model's config: its folder may be deleted.
        node = node | {"config": backbone.settings["config"]}
    backbone.settings = storable(node)
    if weights and node.get("weights"):
        load_state_dict_file(backbone, node["weights"])
    return backbone


def _nested(key: str, value: Any) -> Any:
    """Build any `_target_` within a setting. One with `_partial_` is left for the part to call."""
    if isinstance(value, Mapping) and TARGET in value:
        node = dict(value)
        return bind(key, node) if node.pop("_partial_", False) else build(key, node, ours=())
    return [_nested(key, each) for each in value] if isinstance(value, list) else value
