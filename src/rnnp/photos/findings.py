"""The result of an audit: labelled photos, each with the verdict on its label."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rnnp.estimator import FewShotClassifier
from rnnp.estimator.cross_validation import Scores, cross_validate
from rnnp.labels.names import NONE
from rnnp.labels.record import Vote
from rnnp.labels.sources import LabelledPhoto, Records, Skipped
from rnnp.labels.table import DROPPED
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.feature_rows import FeatureFiles, id_of, naming_cells
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.frames import as_frame
from rnnp.photos.judging import LabelVerdict

NO_CLASS = "fits no class"
COLUMNS = (  # They follow those that name the example.
    *("label", "suggested_label", "label_quality", "flagged", "note", "checked", "familiarity"),
    *("group", "label_neighbour", "rival", "rival_neighbour"),
)
MOST_EXPLAINED = 10_000  # Each of these is compared with two whole classes, which takes time.


@dataclass(frozen=True)
class Example(LabelVerdict):
    """A photo or a feature file's row, and the verdict on its label."""

    path: Path
    votes: tuple[Vote, ...]  # One for each row of a table that labelled it.
    twin: LabelledPhoto | None  # The same photo under another label.
    embedded: Embedded = field(repr=False)
    row: int  # Its place among the classifier's examples.

    @property
    def id(self) -> str | None:
        """The id of a feature file's row. None for a photo."""
        return id_of(self.embedded)


@dataclass(frozen=True, repr=False)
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
    features: FeatureFiles

    def __repr__(self) -> str:
        size = f"{len(self.examples):,} {self.encoder.noun}s in {len(self.classes):,} classes"
        return f"<Audit of {size}: {len(self.flagged):,} flagged, {len(self.skipped):,} left out>"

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

    @cached_property
    def neighbours(self) -> dict[Path, tuple[Example | None, Example | None]]:
        """For the most doubtful examples, the one most like each under its label, and its rival.

        None stands for no such example, or for one that came from a model, and so has no path.
        """
        fitted, asked = self.classifier, self.examples[:MOST_EXPLAINED]
        if not asked:
            return {}
        by_row, rows = {e.row: e for e in self.examples}, np.array([e.row for e in asked])
        found = (
            fitted.neighbours(fitted.support_[rows], 1, of_class=classes, leave_out=rows)[:, 0]
            for classes in ([e.label for e in asked], [e.rival for e in asked])
        )
        each = zip(asked, *found, strict=True)
        return {e.path: (by_row.get(own), by_row.get(rival)) for e, own, rival in each}

    def to_frame(self) -> Any:
        """Return a pandas DataFrame like `labels.csv`, but with no guesses for the unlabelled."""
        return as_frame(*self.table(str, {}, {}))

    def table(
        self, spell: Callable[[Path], str], guesses: Mapping[Path, str], known: Mapping[Path, str]
    ) -> tuple[list[str], Iterator[list[object]]]:
        """Return the header and the rows of `labels.csv`. `spell` turns a path into a cell.

        Of the unlabelled photos, some have `guesses`, and some are `known` to a model as checked.
        """

        def naming(path: Path) -> list[str]:
            return [*naming_cells(path, self.features.rows.get(path), spell).values()]

        def rows() -> Iterator[tuple[Path, dict[str, object]]]:
            for file in self.skipped:
                verdict = {"flagged": file.reason != DROPPED, "note": file.reason}
                yield file.path, {"label": file.label, "checked": file.checked, **verdict}
            for example in self.examples:
                yield example.path, self._cells(example, lambda path: naming(path)[0])
            for path, record in self.others.items():
                label, checked = known.get(path, record.label), record.checked or path in known
                note = "" if label else DROPPED if checked else "no label"
                verdict = {"suggested_label": guesses.get(path, ""), "flagged": False, "note": note}
                yield path, {"label": label, "checked": checked, **verdict}

        header = [*naming_cells(None, next(iter(self.features.rows.values()), None), spell)]
        lines = ([*naming(path), *(cells.get(c, "") for c in COLUMNS)] for path, cells in rows())
        return [*header, *COLUMNS], lines

    def _cells(self, example: Example, name: Callable[[Path], str]) -> dict[str, object]:
        pair = self.neighbours.get(example.path, (None, None))
        own, rival = (name(each.path) if each else "" for each in pair)
        return vars(example) | {
            "label_quality": round(example.label_quality, 4),
            "familiarity": round(example.familiarity, 4),
            "note": self._note(example, name, rival),
            "label_neighbour": own,
            "rival_neighbour": rival,
        }

    def _note(self, example: Example, name: Callable[[Path], str], like: str) -> str:
        if twin := example.twin:
            return f"same {self.encoder.noun} as {name(twin.path)} ({twin.label})"
        if example.fits_no_class:
            return NO_CLASS
        counts = Counter(vote.label for vote in example.votes).most_common()
        if len(counts) > 1:
            return f"votes: {', '.join(f'{n} for {label}' for label, n in counts)}"
        if not example.flagged:
            return ""
        if 1 - example.familiarity > example.familiarity - example.label_quality:
            return "may fit no class"  # That is likelier than all the other classes together.
        verb = "may be" if example.suggested_label == example.label else "looks like"
        return f"{verb} {example.rival}" + (f": compare {like}" if like else "")
