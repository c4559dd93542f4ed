"""The safetensors file of a fitted model. Earlier formats are upgraded here, as they are read.

Format 1 cropped each photo, had other weights for Sieve, and knew its backbone by a hash.
Format 2 added the checks, groups and hashes of the examples, and the backbone's probe.
Format 3 added their sketches and capture times, the strangers, the pile, the dropped photos, the
classes' descriptions, the scale of deep images, and models of feature files, with no backbone.
Format 4 added the votes, each checked example's earlier label, the sketches of a feature file's
dropped rows, and the fit as named tensors, with any promise. The fit has a version of its own,
since the examples can always replace it, as they do in all earlier formats.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.linalg import norm
from rich.filesize import decimal
from torch import Tensor, nn

from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.estimator.classifier import PROMISE, FewShotClassifier
from rnnp.estimator.promise import DROPPED
from rnnp.labels.feature_file import are_blank
from rnnp.labels.names import NONE
from rnnp.labels.record import Record, Vote, pseudonym
from rnnp.labels.sources import require_model
from rnnp.migration import upgraded_backbone
from rnnp.nets.migration import is_earlier_sieve
from rnnp.nets.network import Network, backbone_fingerprint, build_backbone
from rnnp.nets.timm_backbone import self_contained
from rnnp.nets.views import NETWORKS, bytes_to_download
from rnnp.photos.embedding.cache import UnusableCacheError
from rnnp.photos.embedding.encoder import Encoder, checkpoint_named
from rnnp.photos.embedding.framing import WholeFrame
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import fit_arguments
from rnnp.testers import TESTERS
from rnnp.testers.learned import PREFIX
from rnnp.testers.own import stored_constructor
from rnnp.testers.sieve import Sieve
from rnnp.util.console import say
from rnnp.util.files import require_format, write_bytes
from rnnp.util.fingerprint import fingerprint

FORMAT = 4
# The key of our JSON in the header of a model's file, and in that of a saved classifier.
METADATA, CLASSIFIER = "rnnp", "rnnp_classifier"
ARRAYS = ("features", "groups", "hashes", "sketches", "times")  # Stored as `ExampleSet` has them.
NOT_CLASSES = {NONE: -1, "": -2}  # Their numbers in the file, where classes count from 0.
ROUNDING = 0.01  # How far another device may move the probe's features, relative to their length.

Metadata = dict[str, Any]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class ModelParts:
    """What a model's file holds."""

    classifier: FewShotClassifier
    encoder: Encoder
    tester: str
    examples: ExampleSet
    words: dict[str, str] = field(default_factory=dict)  # By class, the words from `--describe`.

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes_.tolist()


def is_model(path: Path) -> bool:
    """Tell a safetensors file by its suffix, or by its start: an 8-byte length and then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"


def is_classifier(path: Path) -> bool:
    """Tell whether `rnnp.save` wrote the file for a `FewShotClassifier`."""
    with suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "pt") as file:
        return CLASSIFIER in (file.metadata() or {})
    return False


def write_model(path: Path, model: ModelParts, pack_backbone: bool = False) -> None:
    """Write a model's file. Weights that timm can fetch go in only with `pack_backbone`."""
    classifier, encoder, classes = model.classifier, model.encoder, model.classes
    tensors = _example_tensors(model) | {"probe": torch.tensor(encoder.probe)}
    tensors |= classifier.tester_.state_dict(prefix="tester.")
    if classifier.descriptions:  # With these, the model never needs the text encoder.
        texts = [classifier.descriptions[name] for name in classes]
        tensors["descriptions"] = torch.tensor(np.array(texts))
    config = encoder.config
    if encoder.has_backbone and (pack_backbone or not config["pretrained"]):
        tensors |= encoder.network.state_dict(prefix="network.")
        config = self_contained(config)
    metadata = {
        "format": FORMAT,
        "classes": classes,
        "tester": model.tester,
        "most_at_once": getattr(classifier.tester_, "most_at_once", None),
        "backbone_name": encoder.name,
        "backbone": config,
        "views": encoder.views,
        "adapts": encoder.adapts,
        "scales": encoder.scales,
        "words": model.words,
    }
    if isinstance(encoder.framing, WholeFrame):
        metadata["whole_frame"] = asdict(encoder.framing)
    metadata["engine"], fit = classifier.stored_fit()
    tensors |= {f"fit.{name}": tensor for name, tensor in fit.items()}
    write_tensors(path, METADATA, metadata, tensors)


def write_tensors(path: Path, key: str, metadata: Metadata, tensors: Tensors) -> None:
    """Write a safetensors file, whose header has `metadata` under `key`, and a checksum."""
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    header = {key: json.dumps(metadata), "checksum": _checksum(metadata, tensors)}
    arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.numpy.save(arrays, header))


def read_model(path: Path, *, fitted: bool = True) -> ModelParts:
    """Read a model of any released format. Nothing in the file is executed.

    A caller that will fit the examples again can do without a `fitted` classifier.
    """
    require_model(path)
    if is_classifier(path):
        raise InputError(
            f"{path} holds a FewShotClassifier: open it in Python with rnnp.load, or make a model "
            "for the commands with `rnnp fit FEATURES.npz`."
        )
    metadata, tensors = read_tensors(path, METADATA, FORMAT)
    metadata = _upgraded(metadata)
    encoder = _encoder(metadata, tensors).with_scales(metadata["scales"])
    if not _is_the_same_backbone(encoder, metadata, tensors):
        raise InputError(
            f"The weights or preprocessing of {encoder.name} here differ from those that "
            f"{path} was fitted with, so its answers would be wrong: fit it again."
        )
    examples = _examples(metadata["classes"], tensors)
    descriptions = None
    if "descriptions" in tensors:
        descriptions = dict(zip(metadata["classes"], tensors["descriptions"].numpy(), strict=True))
    tester = partial(
        restored_tester, metadata["tester"], under("tester.", tensors), metadata["most_at_once"], {}
    )
    classifier = encoder.classifier(tester, descriptions)
    if fitted:
        pile = classifier.take_examples(**fit_arguments(examples))
        classifier.restore(metadata["engine"], under("fit.", tensors), pile)
    elif f"fit.{PROMISE}" in tensors:
        say(DROPPED)
    return ModelParts(classifier, encoder, metadata["tester"], examples, metadata["words"])


def _example_tensors(model: ModelParts) -> Tensors:
    """Store the examples. A dropped photo leaves only its hash, so that it stays out later."""
    numbers = {name: number for number, name in enumerate(model.classes)} | NOT_CLASSES
    examples = model.examples
    kept, gone = examples.where(~examples.dropped), examples.where(examples.is_kept_out)
    hashes, firsts = np.unique(gone.hashes, return_index=True)
    votes = [
        (row, int(pseudonym(vote.worker)[1:] or "-1", 16), numbers[vote.label])
        for row, record in enumerate(kept.records)
        for vote in record.votes
        if vote.label in numbers
    ]
    arrays = {name: getattr(kept, name) for name in ARRAYS} | {
        "labels": np.array([numbers[label] for label in kept.labels]),
        "checked": kept.checked,
        "originals": np.array([numbers.get(each.original, numbers[""]) for each in kept.records]),
        "votes": np.array(votes, np.int64).reshape(-1, 3),
        "dropped": hashes,
    }
    if not model.encoder.has_backbone:  # Rounding changes a row's hash, but hardly its sketch.
        arrays["dropped_sketches"] = gone.sketches[firsts]
    return {name: torch.from_numpy(np.require(a, None, ["C", "W"])) for name, a in arrays.items()}


def _examples(classes: list[str], tensors: Tensors) -> ExampleSet:
    """Read what `_example_tensors` stored. What an earlier format lacks counts as unknown."""
    names, count = np.array([*classes, "", NONE], object), len(tensors["labels"])
    originals = names[tensors["originals"].numpy()] if "originals" in tensors else [""] * count
    checked = tensors["checked"].tolist() if "checked" in tensors else [False] * count
    votes: list[tuple[Vote, ...]] = [()] * count
    for row, worker, label in tensors["votes"].tolist() if "votes" in tensors else []:
        votes[row] += (Vote(names[label], f"#{worker:015x}" if worker >= 0 else ""),)
    rows = zip(names[tensors["labels"].numpy()], votes, checked, originals, strict=True)
    records = [Record(label, cast, check, original=before) for label, cast, check, before in rows]
    arrays = {name: tensors[name].numpy() for name in ARRAYS if name in tensors}
    kept = replace(ExampleSet.of_features(arrays["features"], records), **arrays)
    kept = kept.where(~are_blank(kept.features))  # Format 3 took rows of zeros for examples.

    if not len(hashes := np.asarray(tensors.get("dropped", []))):
        return kept
    blanks = np.zeros((len(hashes), kept.features.shape[1]), kept.features.dtype)
    dropped = ExampleSet.of_features(blanks, [Record(dropped=True)] * len(hashes))
    dropped.sketches[:] = tensors.get("dropped_sketches", 0)
    return kept + replace(dropped, hashes=hashes)


def _encoder(metadata: Metadata, tensors: Tensors) -> Encoder:
    """Build the model's encoder, with the weights in its file or else downloaded ones."""
    if not metadata["backbone"]:
        return Encoder.without_backbone(metadata["views"])
    family = metadata["backbone"].get("family")
    is_fetched = family in NETWORKS and metadata["backbone"]["pretrained"]
    if is_fetched and (size := bytes_to_download(family)):
        say(f"This model's backbone, {family}, needs a download of {decimal(size)}, once.")
    elif encoder := _encoder_by_name(metadata):
        return encoder
    backbone = build_backbone(metadata["backbone"])
    network = Network(backbone, adapts=metadata["adapts"]).eval()
    if not metadata["backbone"]["pretrained"]:
        load_weights(network, under("network.", tensors), "network")
    frame = metadata.get("whole_frame")
    framing = WholeFrame(**frame) if frame else backbone.geometry
    return Encoder.of(metadata["backbone_name"], network, framing)


def _encoder_by_name(metadata: Metadata) -> Encoder | None:
    """Return the model's encoder if it is just what `--backbone` gives for its name, or else None.

    The cache holds such an encoder's probe, so its network is not loaded until a photo needs it.
    """
    config, frame = metadata["backbone"], metadata.get("whole_frame")
    name = config["family"] if config["family"] in NETWORKS else config.get("name")
    if not (config["pretrained"] and frame and name) or checkpoint_named(name):
        return None
    try:
        encoder = Encoder.named(name, config["image_size"])
    except UnusableCacheError:  # A model must open where nothing can be written.
        return None
    ours = encoder.name, encoder.config, asdict(encoder.framing), encoder.adapts
    theirs = metadata["backbone_name"], config, frame, metadata["adapts"]
    return encoder if fingerprint(ours) == fingerprint(theirs) else None


def _is_the_same_backbone(encoder: Encoder, metadata: Metadata, tensors: Tensors) -> bool:
    """Compare the features of the probe picture with the file's. Format 1 has a hash instead."""
    if metadata["format"] > 1:
        then, now = tensors["probe"].numpy(), np.array(encoder.probe)
        return then.shape == now.shape and bool(norm(now - then) <= ROUNDING * norm(then))
    backbone = encoder.network.backbone
    if backbone_fingerprint(backbone, layers=False) == metadata["backbone_fingerprint"]:
        return True
    if backbone.is_resampled:  # Each kind of CPU rounds timm's resampled positions in its own way.
        say(
            f"This model can check {encoder.name}'s weights only on the kind of CPU that fitted "
            "it, so they are taken on trust. Fit it again to have them checked anywhere."
        )
    return backbone.is_resampled


def restored_tester(
    name: str, weights: Tensors, most_at_once: int | None, params: Metadata
) -> Tester:
    """Build the tester as it was at `fit`. Today's Sieve replaces an earlier bundled one."""
    constructor = stored_constructor(name)
    if constructor is Sieve:  # Its weights are here, so the run that they came from may be gone.
        params = {key: value for key, value in params.items() if key != "weights"}
    with torch.random.fork_rng(devices=[]):
        tester = constructor(**params)
    if not isinstance(tester, Sieve):
        load_weights(tester, weights, "tester")
        return tester
    if name not in TESTERS or not is_earlier_sieve(weights, PREFIX):
        tester.take_weights(weights)
    tester.most_at_once = most_at_once or tester.most_at_once
    return tester


def _restored_tester(name: str, weights: Tensors, most_at_once: int | None = None) -> Tester:
    """Build the tester of a loaded model's classifier that an earlier release pickled."""
    return restored_tester(name, weights, None, {})


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Return the tensors whose names start with `prefix`, under the rest of their names."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def load_weights(module: nn.Module, weights: Tensors, part: str) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The model's {part} is not the one in this version of rnnp: fit it again."
        ) from error


def read_tensors(path: Path, key: str, newest_format: int) -> tuple[Metadata, Tensors]:
    """Read what `write_tensors` wrote, and refuse a file that has changed since."""
    refusal = InputError(
        f"{path} is damaged, or is not a model from `rnnp fit`: copy it again, or fit it again."
    )
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata()
            metadata = json.loads(header[key])
            version = metadata["format"]
            # A tensor that still mapped the file would change or crash if the file were replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise refusal from error
    require_format(path, version, newest_format)
    if header.get("checksum") != _checksum(metadata, tensors):
        raise refusal
    return metadata, tensors


def _checksum(metadata: Metadata, tensors: Tensors) -> str:
    names = sorted(tensors)
    return fingerprint(metadata, names, *(tensors[name].numpy() for name in names))


def _upgraded(metadata: Metadata) -> Metadata:
    """Return the metadata of any format with all of today's keys."""
    upgraded = {"scales": None, "words": {}, "engine": "", **metadata}
    if metadata["format"] < 4:  # This chose between two engines then, and counted no anchors.
        upgraded["most_at_once"] = None
    if metadata["format"] < 2:
        upgraded["backbone"] = upgraded_backbone(metadata["backbone"])
    if metadata["format"] < 3:  # A class could be named `_none` then, and it must stay a class.
        upgraded["classes"] = [f"{name}_" if name == NONE else name for name in metadata["classes"]]
    return upgraded
