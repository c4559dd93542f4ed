"""The result of an audit: labelled photos, each with the verdict on its label."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rnnp.estimator import FewShotClassifier
from rnnp.estimator.cross_validation import Scores, cross_validate
from rnnp.labels.names import NONE
from rnnp.labels.record import Vote
from rnnp.labels.sources import LabelledPhoto, Records, Skipped
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.feature_rows import id_of
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import LabelVerdict


@dataclass(frozen=True)
class Example(LabelVerdict):
    """A photo or a feature file's row, and the verdict on its label."""

    path: Path
    votes: tuple[Vote, ...]  # One for each row of a table that labelled it.
    twin: LabelledPhoto | None  # The same photo under another label.
    embedded: Embedded

    @property
    def id(self) -> str | None:
        """The id of a feature file's row. None for a photo."""
        return id_of(self.embedded)


@dataclass(frozen=True)
class Audit:
    """What a tester makes of a set of labelled photos."""

    examples: list[Example]  # The most doubtful first.
    skipped: list[Skipped]
    others: Records  # The photos that have no label, and those of none of the classes.
    classifier: FewShotClassifier
    encoder: Encoder
    tester: str
    words: dict[str, str]  # Those that describe a class in place of its name.
    example_set: ExampleSet  # It also holds the examples of any models among the sources.

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes_.tolist()

    @property
    def flagged(self) -> list[Example]:
        return [example for example in self.examples if example.flagged]

    @property
    def unlabelled(self) -> list[Path]:
        return [path for path, record in self.others.items() if record.is_unlabelled]

    @property
    def strangers(self) -> list[Path]:
        """The photos that are labelled as none of the classes."""
        return [path for path, record in self.others.items() if record.label == NONE]

    @property
    def misnamed(self) -> dict[str, str | None]:
        """Each class that doesn't look like its name, with the class whose name fits it, if any."""
        return self.classifier.misnamed_

    @property
    def lost_classes(self) -> list[str]:
        """Labels that only unreadable files have."""
        return sorted({file.label for file in self.skipped} - {"", NONE, *self.classes})

    @cached_property
    def scores(self) -> Scores | None:
        """Cross-validated scores against the given labels, if any class has two distinct photos."""
        return cross_validate(self.classifier)

    def confused_pairs(self) -> list[tuple[str, str, int]]:
        """Two classes, and how many photos of either look like the other. The most come first."""
        pairs = Counter(
            (min(names), max(names))
            for example in self.flagged
            if len(names := {example.label, example.suggested_label}) == 2
            and not example.fits_no_class
        )
        return [(first, second, count) for (first, second), count in pairs.most_common()]
