"""The labelled photos, embedded and judged: the work that `audit` and `fit` share."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnnp.devices import choose_device
from rnnp.errors import InputError
from rnnp.estimator import FewShotClassifier, build_tester
from rnnp.photos.embedding import Embedded, embed_files
from rnnp.photos.encoder import Encoder, checkpoint_named
from rnnp.photos.sources import LabelledPhoto


@dataclass(frozen=True)
class Example:
    """A photo, and the verdict on its label."""

    path: Path
    label: str
    suggested_label: str
    label_quality: float
    flagged: bool
    twin: LabelledPhoto | None  # The same photo under another label.
    embedded: Embedded


@dataclass(frozen=True)
class Skipped:
    """A file that took no part."""

    path: Path
    label: str
    reason: str


@dataclass(frozen=True)
class Audit:
    """What a tester makes of a set of labelled photos."""

    examples: list[Example]  # The most doubtful first.
    skipped: list[Skipped]
    classifier: FewShotClassifier
    encoder: Encoder

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes_.tolist()

    @property
    def flagged(self) -> list[Example]:
        return [example for example in self.examples if example.flagged]

    @property
    def lost_classes(self) -> list[str]:
        """Labels that only unreadable files have."""
        return sorted({file.label for file in self.skipped} - {"", *self.classes})

    def confused_pairs(self) -> list[tuple[str, str, int]]:
        """Two classes, and how many photos of either look like the other. The most come first."""
        pairs = Counter(
            (min(names), max(names))
            for example in self.flagged
            if len(names := {example.label, example.suggested_label}) == 2
        )
        return [(first, second, count) for (first, second), count in pairs.most_common()]


def inputs_of(photos: Path, backbone: str | Path) -> dict[Path, str]:
    """The files that no output may replace, and what each of them is."""
    checkpoint = checkpoint_named(backbone)
    return {photos: "holds the labels"} | ({checkpoint: "is the backbone"} if checkpoint else {})


def judge(
    photos: list[LabelledPhoto],
    backbone: str | Path,
    tester: str,
    image_size: int | None,
    device: str,
) -> Audit:
    """Embed the photos and fit the tester. Whatever can be refused sooner, is."""
    choose_device(device)
    built = build_tester(tester)
    sizes = Counter(photo.label for photo in photos if photo.label)
    built.check(len(sizes), max(sizes.values()))
    encoder = Encoder.named(backbone, image_size)
    built.check_backbone(encoder.fingerprint)
    readable, skipped = _read(photos, encoder, device)

    # Copies under one label count once, or a wrong label would vouch for itself.
    distinct = {(found.pixels, photo.label): found.features for photo, found in readable.items()}
    rows = {key: row for row, key in enumerate(distinct)}
    classifier = encoder.classifier(tester).fit(
        np.stack([*distinct.values()]), np.array([label for _, label in distinct], object)
    )

    copies: dict[bytes, dict[str, LabelledPhoto]] = defaultdict(dict)
    for photo, found in readable.items():
        copies[found.pixels].setdefault(photo.label, photo)
    examples = []
    for (path, label), found in readable.items():
        row = rows[found.pixels, label]
        twin = next((copy for copy in copies[found.pixels].values() if copy.label != label), None)
        suggested, quality = classifier.suggested_labels_[row], classifier.label_quality_[row]
        flagged = bool(classifier.flagged_[row] or twin)
        examples.append(Example(path, label, suggested, float(quality), flagged, twin, found))
    examples.sort(key=lambda example: (not example.flagged, example.label_quality))
    return Audit(examples, skipped, classifier, encoder)


def _read(
    photos: list[LabelledPhoto], encoder: Encoder, device: str
) -> tuple[dict[LabelledPhoto, Embedded], list[Skipped]]:
    labelled = [photo for photo in photos if photo.label]
    outcomes = embed_files(
        [photo.path for photo in labelled], encoder, previews=True, device=device
    )
    readable, skipped = {}, []
    for photo, outcome in zip(labelled, outcomes, strict=True):
        if isinstance(outcome, str):
            skipped.append(Skipped(*photo, f"unreadable: {outcome}"))
        else:
            readable[photo] = outcome
    if len({photo.label for photo in readable}) < 2:
        raise InputError(
            f"Fewer than two classes have a readable photo. {skipped[0].path}, for one, is "
            f"{skipped[0].reason}. Check the files; a CSV file's paths start from its own folder."
        )
    return readable, skipped + [Skipped(*photo, "no label") for photo in photos if not photo.label]
