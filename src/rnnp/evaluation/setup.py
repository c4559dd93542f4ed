"""Loading what a test job runs on: the network, and the features of the chosen split."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rnnp import pretrained
from rnnp.data.datasets import data_notes, has_images, open_images
from rnnp.data.features import Features, read_features
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.data.store import ImageStore
from rnnp.engine import Config
from rnnp.engine.embedding import embed_store
from rnnp.errors import InputError
from rnnp.nets.checkpoint import Checkpoint, read_checkpoint
from rnnp.nets.network import Network, backbone_fingerprint, build_backbone, weights_fingerprint
from rnnp.results import EvaluationSetup

SETUP_KEYS = ("checkpoint", "model", "backbone", "data", "split")

BUNDLED_NOTE = "These are the bundled features; with data.path, the real images are embedded."
SAW_IMAGENET_NOTE = (
    "This backbone was pre-trained on ImageNet or on web images that overlap it, test classes "
    "included: these results are not comparable with the paper's."
)


@dataclass(frozen=True)
class LoadedSetup:
    description: EvaluationSetup
    features: Features
    network: Network | None = None  # None for a feature file with no checkpoint.
    images: ImageStore | None = None
    weights_fingerprint: str | None = None
    backbone_fingerprint: str | None = None


def load_setup(config: Config) -> LoadedSetup:
    data, split = config["data"], config["split"]
    checkpoint = _checkpoint(config)
    network = _network(config, checkpoint)
    images, notes = None, _backbone_notes(config, checkpoint)
    if data["name"] == "features":
        origin, features = "file", read_features(Path(data["path"]))
        _require_same_width(features, network)
    elif checkpoint and config["checkpoint"] == pretrained.BUNDLED and not has_images(data):
        origin, features = (
            "bundled",
            read_features(pretrained.features_path(checkpoint.model, split)),
        )
        features = replace(features, fingerprint=checkpoint.metadata["images"][split])
        notes.append(BUNDLED_NOTE)
    else:
        assert network is not None
        images = open_images(data, split, network.backbone.preprocessing.geometry)
        # Refuse too few classes or images now, not after the embedding.
        EpisodeSampler(EpisodeSpec.from_config(config), images.classes, images.labels)
        origin, features = "embedded", embed_store(images, network.backbone, config)
        notes += data_notes(data, images, split)

    backbone = config["backbone"]
    description = EvaluationSetup(
        data=Path(data["path"]).name if origin == "file" else data["name"],
        split=None if origin == "file" else split,
        backbone=backbone and backbone.get("name", backbone["family"]),
        model=checkpoint.model if checkpoint else None,
        checkpoint=config["checkpoint"],
        features=origin,
        preprocessing=asdict(network.backbone.preprocessing) if network else None,
        notes=notes,
    )
    if network is None:
        return LoadedSetup(description, features)
    fingerprints = weights_fingerprint(network), backbone_fingerprint(network.backbone)
    return LoadedSetup(description, features, network, images, *fingerprints)


def _checkpoint(config: Config) -> Checkpoint | None:
    if config["checkpoint"] is None:
        return None
    return read_checkpoint(pretrained.locate(config["checkpoint"], config["model"]["name"]))


def _network(config: Config, checkpoint: Checkpoint | None) -> Network | None:
    if checkpoint:
        return checkpoint.network(config["backbone"])
    return Network(build_backbone(config["backbone"])).eval() if config["backbone"] else None


def _backbone_notes(config: Config, checkpoint: Checkpoint | None) -> list[str]:
    backbone, notes = config["backbone"] or {}, []
    if backbone.get("pretrained"):
        notes.append(SAW_IMAGENET_NOTE)
    if checkpoint and checkpoint.metadata["data"] is None:
        notes.append(
            f"The checkpoint holds no settings. It was read as {checkpoint.model} on "
            f"{backbone['family']}, with FEAT's preprocessing at {backbone['image_size']} px "
            f"and backbone.channels={backbone['channels']}."
        )
    return notes


def _require_same_width(features: Features, network: Network | None) -> None:
    width = features.values.shape[1]
    if network and network.backbone.dim != width:
        raise InputError(
            f"The file has {width} features per image, and the checkpoint makes "
            f"{network.backbone.dim}: leave checkpoint out, or use the one that made the file."
        )
