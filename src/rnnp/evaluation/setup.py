"""Loading what a test job runs on: the network, and the features of the chosen split."""

from collections.abc import Callable, Mapping, Set
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnp import pretrained
from rnnp.data.datasets import DataSource
from rnnp.data.features import Features, read_features
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.data.store import ImageStore
from rnnp.data.trained_classes import TrainedClasses
from rnnp.episode import Tester
from rnnp.errors import InputError, some
from rnnp.evaluation.class_names import describe_classes
from rnnp.nets.backbone import PRETRAINED, Backbone
from rnnp.nets.checkpoint import Checkpoint, read_checkpoint
from rnnp.nets.network import Network, backbone_fingerprint, weights_fingerprint
from rnnp.nets.rounding import from_bytes
from rnnp.results import EvaluationSetup
from rnnp.util.paths import text_without_paths, without_paths

BUNDLED_NOTE = "These are the bundled features; with data.path, the real images are embedded."
NAMES_NOTE = (
    "Testers were offered the classes' names. Sieve uses them, and the other built-in testers only "
    "with tester.evidence=true."
)
UNRECORDED_NOTE = (
    "The checkpoint, or one that it started from, doesn't list its training classes. If its data "
    "or its run has changed or moved since, it may have been trained on some of the tested classes."
)


@dataclass(frozen=True)
class LoadedSetup:
    """The features, network and images that a test runs on. A sweep's jobs share them."""

    description: EvaluationSetup
    features: Features
    network: Network | None = None  # None for a feature file with no checkpoint.
    images: ImageStore | None = None
    weights_fingerprint: str | None = None
    backbone_fingerprint: str | None = None
    image_rows: Tensor | None = None  # Each feature's row in `images`, if classes were left out.
    descriptions: Tensor | None = None  # [classes, width]: the features of the classes' names.

    @property
    def features_fingerprint(self) -> str:
        data = self.features.fingerprint
        return self.description.features_fingerprint(self.weights_fingerprint, data)

    def pixels(self, rows: Tensor) -> Tensor:
        """Return the images behind these rows of the features."""
        assert self.images is not None
        own = rows if self.image_rows is None else self.image_rows[rows.cpu()]
        return self.images[own].to(rows.device)

    def require_fit(self, tester: Tester) -> None:
        """Raise `InputError` if the tester was trained on other features than these."""
        tester.check_backbone(self.backbone_fingerprint)
        if tester.feature_dim not in (None, width := self.features.values.shape[1]):
            raise InputError(
                f"The tester was trained on {tester.feature_dim} features per image, and these "
                f"have {width}: use the same backbone for both."
            )


def load_setup(
    config: Mapping[str, Any],
    source: DataSource,
    spec: EpisodeSpec,
    backbone: Backbone | None,
    embedder: Callable[[ImageStore, Backbone], Features],
    trained: TrainedClasses,
) -> LoadedSetup:
    """Load the checkpoint that a job's `config` names, and read or embed its split's features.

    A split with `trained` classes is refused, unless `skip_trained_classes` is set or the data is
    a benchmark: then those classes are left out.
    """
    checkpoint, model = config["checkpoint"], config["model"] and config["model"]["name"]
    split, skip_trained = config["split"], config["skip_trained_classes"]
    stored, network = None, Network(backbone).eval() if backbone else None
    if checkpoint and model and backbone:
        stored = read_checkpoint(pretrained.locate(checkpoint, model, backbone.settings["family"]))
        network = stored.network(backbone)
    images, notes = None, _backbone_notes(backbone, stored) if backbone else []
    if isinstance(source, FeatureFile):
        origin, features = "file", source.whole()
        _require_same_width(features, backbone)
        seen = _left_out(trained, features, spec, skip_trained)
    elif stored and checkpoint == pretrained.BUNDLED and not source.has_images:
        origin, features = "bundled", bundled_features(stored, split)
        seen = _left_out(trained, features, spec, skip=True)
        notes.append(BUNDLED_NOTE)
    else:
        assert backbone is not None
        images = source.open(split, backbone.geometry)
        _require_ids(trained.names.intersection(source.class_ids(split)), images)
        skip = skip_trained or source.same_anywhere
        seen = _left_out(trained, images, spec, skip)
        if not spec.noise_model().reads_features:
            # Refuse too few classes or images now, not after the embedding.
            EpisodeSampler(spec, images.classes, images.labels)
        origin, features = "embedded", embedder(images, backbone)
        notes += images.notes

    image_rows = None
    if seen:
        notes.append(
            f"{len(seen)} of the {len(features.classes)} classes are left out, since the weights "
            "were trained on them: this is not comparable with results on the whole split."
        )
        kept = np.flatnonzero(~np.isin(features.classes, seen))
        image_rows = torch.from_numpy(np.flatnonzero(np.isin(features.labels, kept)))
        features = features.of_classes(kept)
    if trained.may_lack_some and not source.same_anywhere:
        notes.append(UNRECORDED_NOTE)

    descriptions = describe_classes(backbone, features.classes) if backbone else None
    if descriptions is not None:
        notes.append(NAMES_NOTE)

    description = EvaluationSetup(
        data=Path(source.settings["path"]).name if origin == "file" else config["data"]["name"],
        split=None if origin == "file" else split,
        backbone=without_paths(backbone.name) if backbone else None,
        model=model,
        checkpoint=without_paths(checkpoint),
        features=origin,
        preprocessing=asdict(backbone.preprocessing) if backbone else None,
        notes=[text_without_paths(note, source.settings) for note in notes],
        precision=str(config["trainer"]["precision"]) if origin == "embedded" else None,
        backbone_code=backbone.code_fingerprint if backbone else None,
        training=stored.metadata.get("training") if stored else None,
        left_out=seen,
    )
    if network is None:
        return LoadedSetup(description, features, image_rows=image_rows)
    fingerprints = weights_fingerprint(network), backbone_fingerprint(network.backbone)
    return LoadedSetup(
        description, features, network, images, *fingerprints, image_rows, descriptions
    )


def bundled_features(checkpoint: Checkpoint, split: str) -> Features:
    """Read the features that ship with a bundled checkpoint."""
    about = checkpoint.metadata
    path = pretrained.features_path(checkpoint.model, split, about["backbone"]["family"])
    features = replace(read_features(path), fingerprint=about["images"][split])
    if ranges := about.get("feature_ranges"):
        return replace(features, values=from_bytes(features.values, *torch.tensor(ranges[split])))
    return features


def _left_out(
    trained: TrainedClasses, split: ImageStore | Features, spec: EpisodeSpec, skip: bool
) -> list[str]:
    """List the classes that the weights were trained on. Refuse if they cannot be left out."""
    seen, classes = trained.among(split), split.classes
    others = len(classes) - len(seen)
    if seen and not (skip and others >= spec.most_ways):
        remedy = "add skip_trained_classes=true to leave them out"
        if others < spec.most_ways:
            remedy = (
                f"add ways={others} skip_trained_classes=true"
                if others > 1
                else "use other classes"
            )
        raise InputError(
            f"The weights were trained on {len(seen)} of these {len(classes)} classes "
            f"({some(seen)}), which would flatter the test: split the data as in training, or "
            f"{remedy}. {trained.doubt(split)}".rstrip()
        )
    return seen


def _require_ids(seen: Set[str], images: ImageStore) -> None:
    """Refuse a benchmark's copy that lacks the ids by which to leave out the `seen` classes."""
    if not seen <= set(images.classes):
        raise InputError(
            f"The weights were trained on {len(seen)} of these {len(images.classes)} classes, and "
            "this copy has no class ids to leave them out by: use a copy with ids, such as the "
            "one that data.download=true fetches."
        )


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
