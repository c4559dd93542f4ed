"""Loading what a test job runs on: the network, and the features of the chosen split."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rnnp import pretrained
from rnnp.data.datasets import DataSource
from rnnp.data.features import Features, read_features
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.data.store import ImageStore
from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.nets.backbone import PRETRAINED, Backbone
from rnnp.nets.checkpoint import Checkpoint, read_checkpoint
from rnnp.nets.network import Network, backbone_fingerprint, weights_fingerprint
from rnnp.results import EvaluationSetup

BUNDLED_NOTE = "These are the bundled features; with data.path, the real images are embedded."


@dataclass(frozen=True)
class LoadedSetup:
    description: EvaluationSetup
    features: Features
    network: Network | None = None  # None for a feature file with no checkpoint.
    images: ImageStore | None = None
    weights_fingerprint: str | None = None
    backbone_fingerprint: str | None = None

    def require_fit(self, tester: Tester) -> None:
        tester.check_backbone(self.backbone_fingerprint)
        if tester.feature_dim not in (None, width := self.features.values.shape[1]):
            raise InputError(
                f"The tester was trained on {tester.feature_dim} features per image, and these "
                f"have {width}: use the same backbone for both."
            )


def load_setup(
    source: DataSource,
    name: str,
    split: str,
    spec: EpisodeSpec,
    backbone: Backbone | None,
    checkpoint: str | None,
    model: str | None,
    embedder: Callable[[ImageStore, Backbone], Features],
) -> LoadedSetup:
    """`name` is the data's. `checkpoint`, a file or `bundled`, has the weights of `backbone`."""
    stored, network = None, Network(backbone).eval() if backbone else None
    if checkpoint and model:
        stored = read_checkpoint(pretrained.locate(checkpoint, model))
        network = stored.network(backbone)
    images, notes = None, _backbone_notes(backbone, stored) if backbone else []
    if isinstance(source, FeatureFile):
        origin, features = "file", source.whole()
        _require_same_width(features, backbone)
    elif stored and checkpoint == pretrained.BUNDLED and not source.has_images:
        origin, features = "bundled", read_features(pretrained.features_path(stored.model, split))
        features = replace(features, fingerprint=stored.metadata["images"][split])
        notes.append(BUNDLED_NOTE)
    else:
        assert backbone is not None
        images = source.open(split, backbone.geometry)
        if not spec.noise_model().reads_features:
            # Refuse too few classes or images now, not after the embedding.
            EpisodeSampler(spec, images.classes, images.labels)
        origin, features = "embedded", embedder(images, backbone)
        notes += source.notes(split, images)

    description = EvaluationSetup(
        data=Path(source.settings["path"]).name if origin == "file" else name,
        split=None if origin == "file" else split,
        backbone=backbone.name if backbone else None,
        model=model,
        checkpoint=checkpoint,
        features=origin,
        preprocessing=asdict(backbone.preprocessing) if backbone else None,
        notes=notes,
    )
    if network is None:
        return LoadedSetup(description, features)
    fingerprints = weights_fingerprint(network), backbone_fingerprint(network.backbone)
    return LoadedSetup(description, features, network, images, *fingerprints)


def _backbone_notes(backbone: Backbone, checkpoint: Checkpoint | None) -> list[str]:
    settings, notes = backbone.settings, []
    if settings.get("pretrained"):
        notes.append(backbone.provenance)
    elif (checkpoint.metadata["backbone"] if checkpoint else settings).get("weights"):
        notes.append(PRETRAINED)
    if checkpoint and checkpoint.metadata["data"] is None:
        notes.append(
            f"The checkpoint holds no settings. It was read as {checkpoint.model} on "
            f"{settings['family']}, with FEAT's preprocessing at {settings['image_size']} px "
            f"and backbone.channels={settings['channels']}."
        )
    return notes


def _require_same_width(features: Features, backbone: Backbone | None) -> None:
    width = features.values.shape[1]
    if backbone and backbone.dim != width:
        raise InputError(
            f"The file has {width} features per image, and the checkpoint makes "
            f"{backbone.dim}: leave checkpoint out, or use the one that made the file."
        )
