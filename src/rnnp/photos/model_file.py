"""The safetensors file of a fitted model. Earlier formats are upgraded here, as they are read.

Format 1 cropped each photo, had other weights for Sieve, and knew its backbone by a hash.
Format 2 added the checks, groups and hashes of the examples, and the backbone's probe.
Format 3 added their sketches and capture times, the strangers, the pile, the dropped photos, the
classes' descriptions, the scale of deep images, and models of feature files, with no backbone.
Format 4 added each checked example's earlier label, the sketches of a feature file's dropped rows,
and the fit as named tensors, with any promise. The fit has a version of its own, since the examples
can always replace it, as they do in all earlier formats.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors.numpy
import torch
from rich.filesize import decimal
from torch import Tensor, nn

from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.estimator.classifier import PROMISE, FewShotClassifier
from rnnp.estimator.promise import DROPPED
from rnnp.labels.feature_file import are_blank
from rnnp.labels.names import NONE
from rnnp.labels.record import Record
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
from rnnp.photos.recognition import UNKNOWN
from rnnp.photos.thumbnails import SKETCH_BYTES
from rnnp.testers import TESTERS
from rnnp.testers.learned import PREFIX
from rnnp.testers.own import stored_constructor
from rnnp.testers.sieve import Sieve
from rnnp.util.console import say
from rnnp.util.files import require_format
from rnnp.util.fingerprint import fingerprint

FORMAT = 4
# The key of our JSON in the header of a model's file, and in that of a saved classifier.
METADATA, CLASSIFIER = "rnnp", "rnnp_classifier"
ARRAYS = ("features", "groups", "hashes", "sketches", "times")  # Stored as `ExampleSet` has them.
NOT_CLASSES = {NONE: -1, "": -2}  # Among the labels, which otherwise count the classes from 0.
ROUNDING = 0.01  # How far another device may move the probe's features, relative to their length.

Metadata = dict[str, Any]
Tensors = dict[str, Tensor]


class ModelParts(NamedTuple):
    classifier: FewShotClassifier
    encoder: Encoder
    tester: str
    examples: ExampleSet
    words: dict[str, str]


def is_model(path: Path) -> bool:
    """A safetensors file starts with a length, in eight bytes, and then its header in JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"


def is_classifier(path: Path) -> bool:
    """Whether `rnnp.save` wrote the file for a `FewShotClassifier`."""
    with suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "pt") as file:
        return CLASSIFIER in (file.metadata() or {})
    return False


def write_model(file: IO[bytes], parts: ModelParts, pack_backbone: bool) -> None:
    """Write a model's file. Weights that timm can fetch go in only with `pack_backbone`."""
    classifier, encoder, tester, examples, words = parts
    classes = classifier.classes_.tolist()
    tensors = _example_tensors(examples, classes) | {"probe": torch.tensor(encoder.probe)}
    tensors |= classifier.tester_.state_dict(prefix="tester.")
    if classifier.descriptions:  # With these, the model never needs the backbone's text side.
        texts = [classifier.descriptions[name] for name in classes]
        tensors["descriptions"] = torch.tensor(np.array(texts))
    if not encoder.has_backbone:  # By these, a dropped row is known again after rounding.
        gone = examples.where(examples.is_kept_out)
        firsts = np.unique(gone.hashes, return_index=True)[1]
        tensors["dropped_sketches"] = torch.from_numpy(gone.sketches[firsts])
    config = encoder.config
    if encoder.has_backbone and (pack_backbone or not config["pretrained"]):
        tensors |= encoder.network.state_dict(prefix="network.")
        config = self_contained(config)
    metadata = {
        "format": FORMAT,
        "classes": classes,
        "tester": tester,
        "most_at_once": getattr(classifier.tester_, "most_at_once", None),
        "backbone_name": encoder.name,
        "backbone": config,
        "views": encoder.views,
        "adapts": encoder.adapts,
        "scales": encoder.scales,
        "words": words,
    }
    if isinstance(encoder.framing, WholeFrame):
        metadata["whole_frame"] = asdict(encoder.framing)
    metadata["engine"], fit = classifier.stored_fit()
    tensors |= {f"fit.{name}": tensor for name, tensor in fit.items()}
    write_tensors(file, METADATA, metadata, tensors)


def write_tensors(file: IO[bytes], key: str, metadata: Metadata, tensors: Tensors) -> None:
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    header = {key: json.dumps(metadata), "checksum": _checksum(metadata, tensors)}
    arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
    file.write(safetensors.numpy.save(arrays, header))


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
    if metadata["format"] < 2:
        metadata, tensors = _from_format_1(path, metadata, tensors)
    if metadata["format"] < 3:
        metadata, tensors = _from_format_2(metadata, tensors)
    if metadata["format"] < 4:
        metadata, tensors = _from_format_3(metadata, tensors)

    encoder = _encoder(metadata, tensors).with_scales(metadata["scales"])
    then, now = tensors["probe"].numpy(), np.array(encoder.probe)
    if then.shape != now.shape or not np.linalg.norm(now - then) <= ROUNDING * np.linalg.norm(then):
        raise _other_backbone(path, encoder)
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


def _example_tensors(examples: ExampleSet, classes: list[str]) -> Tensors:
    """Of a dropped photo only the hash is stored, so that it stays out when it is met again."""
    numbers = {name: number for number, name in enumerate(classes)} | NOT_CLASSES
    kept = examples.where(~examples.dropped)
    arrays = {name: getattr(kept, name) for name in ARRAYS} | {
        "labels": np.array([numbers[label] for label in kept.labels]),
        "checked": kept.checked,
        "originals": np.array([numbers.get(each.original, numbers[""]) for each in kept.records]),
        "dropped": np.unique(examples.hashes[examples.is_kept_out]),
    }
    return {name: torch.from_numpy(np.require(a, None, ["C", "W"])) for name, a in arrays.items()}


def _examples(classes: list[str], tensors: Tensors) -> ExampleSet:
    names = np.array([*classes, "", NONE], object)
    labels, originals = (names[tensors[key].numpy()] for key in ("labels", "originals"))
    rows = zip(labels, tensors["checked"].tolist(), originals, strict=True)
    records = [Record(label, checked=check, original=before) for label, check, before in rows]
    arrays = {name: tensors[name].numpy() for name in ARRAYS}
    kept = replace(ExampleSet.of_features(arrays["features"], records), **arrays)
    kept = kept.where(~are_blank(kept.features))  # Format 3 took rows of zeros for examples.

    if not len(hashes := tensors["dropped"].numpy()):
        return kept
    blanks = np.zeros((len(hashes), kept.features.shape[1]), kept.features.dtype)
    dropped = ExampleSet.of_features(blanks, [Record(dropped=True)] * len(hashes))
    dropped.sketches[:] = tensors.get("dropped_sketches", 0)
    return kept + replace(dropped, hashes=hashes, groups=dropped.groups + kept.groups.max() + 1)


def _encoder(metadata: Metadata, tensors: Tensors) -> Encoder:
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
    """The model's encoder, if it is just what `--backbone` gives for its name.

    The cache knows the probe of such a one, so its network is not loaded until a photo needs it.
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


def restored_tester(
    name: str, weights: Tensors, most_at_once: int | None, params: Metadata
) -> Tester:
    """The tester as it was at `fit`, but today's Sieve in place of an earlier bundled one."""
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


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def load_weights(module: nn.Module, weights: Tensors, part: str) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The model's {part} is not the one in this version of rnnp: fit it again."
        ) from error


def _other_backbone(path: Path, encoder: Encoder) -> InputError:
    return InputError(
        f"The weights or preprocessing of {encoder.name} here differ from those that "
        f"{path} was fitted with, so its answers would be wrong: fit it again."
    )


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
            # Copied, because a tensor that maps the file would change, or crash, if that did.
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


def _from_format_1(path: Path, metadata: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors]:
    metadata = metadata | {"format": 2, "backbone": upgraded_backbone(metadata["backbone"])}

    # The backbone is checked by its hash, one last time, and its probe stands for it from then on.
    encoder = _encoder(metadata, tensors)
    backbone = encoder.network.backbone
    if backbone_fingerprint(backbone, layers=False) != metadata["backbone_fingerprint"]:
        # Where timm resamples a table of positions, each kind of CPU rounds it in its own way.
        if not backbone.is_resampled:
            raise _other_backbone(path, encoder)
        say(
            f"This model can check {encoder.name}'s weights only on the kind of CPU that fitted "
            "it, so they are taken on trust. Fit it again to have them checked anywhere."
        )
    count = len(tensors["labels"])
    return metadata, tensors | {
        "probe": torch.tensor(encoder.probe),
        "checked": torch.zeros(count, dtype=torch.bool),
        "groups": torch.arange(count),
        "hashes": torch.full((count,), UNKNOWN),
    }


def _from_format_2(metadata: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors]:
    count = len(tensors["labels"])
    # A class that had the name `_none` stays a class, under a name that no longer means no class.
    classes = [f"{name}_" if name == NONE else name for name in metadata["classes"]]
    metadata = metadata | {"format": 3, "classes": classes, "scales": None, "words": {}}
    return metadata, tensors | {
        "sketches": torch.zeros(count, SKETCH_BYTES, dtype=torch.uint8),
        "times": torch.full((count,), torch.nan, dtype=torch.float64),
        "dropped": torch.zeros(0, dtype=torch.int64),
    }


def _from_format_3(metadata: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors]:
    unknown = torch.full_like(tensors["labels"], NOT_CLASSES[""])
    metadata = metadata | {"format": 4, "engine": "", "most_at_once": None}
    return metadata, tensors | {"originals": unknown}
