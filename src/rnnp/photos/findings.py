"""The result of an audit: labelled photos, each with the verdict on its label."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rnnp.errors import InputError
from rnnp.estimator import FewShotClassifier
from rnnp.estimator.cross_validation import Scores, cross_validate
from rnnp.labels.names import NONE
from rnnp.labels.record import Vote
from rnnp.labels.sources import LabelledPhoto, Records, Skipped
from rnnp.labels.table import DROPPED
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.feature_rows import FeatureFiles, FeatureRow, id_of, naming_cells
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.frames import as_frame
from rnnp.photos.judging import LabelVerdict
from rnnp.photos.model_file import ModelParts

NO_CLASS = "fits no class"
COLUMNS = (  # In `labels.csv`, these columns follow the example's path or id.
    *("label", "suggested_label", "label_quality", "flagged", "note", "checked", "familiarity"),
    *("group", "label_neighbour", "rival", "rival_neighbour"),
)
MOST_COMPARED = 10_000  # Only so many examples get neighbours, since finding them takes time.

HowMany = int | float | str  # A number of labels, or a share of them, as in 0.05 or "5%".
Neighbours = dict[Path, list[list[Path | None]]]
"""By photo, the most alike examples of its class, and then those of its rival class.

None fills the place of an example that came from a model, or that a small class lacks.
"""


@dataclass(frozen=True)
class Example(LabelVerdict):
    """A photo or a feature file's row, and the verdict on its label."""

    path: Path
    votes: tuple[Vote, ...]  # One vote for each row of a table that labelled it.
    twin: LabelledPhoto | None  # The same photo under another label.
    embedded: Embedded = field(repr=False)
    row: int  # Its place among the classifier's examples.

    @property
    def id(self) -> str | None:
        """The id of a feature file's row. None for a photo."""
        return id_of(self.embedded)


def judged_examples(
    photos: Mapping[Path, Embedded], examples: ExampleSet, verdicts: dict[int, LabelVerdict]
) -> list[Example]:
    """Set each verdict beside its photo, the most doubtful first. `photos` are the first rows."""
    paths, judged = [*photos], []
    own = {row: verdict for row, verdict in verdicts.items() if row < len(paths)}
    labelled = {row: LabelledPhoto(paths[row], verdict.label) for row, verdict in own.items()}
    for place, (row, verdict) in enumerate(own.items()):
        twin = None if verdict.twin_row is None else labelled.get(verdict.twin_row)
        facts = {"votes": examples.records[row].votes, "twin": twin, "row": place}
        judged.append(
            Example(**vars(verdict) | facts, path=paths[row], embedded=photos[paths[row]])
        )
    return sorted(judged, key=_doubtful_first)


def with_most_doubtful_flagged(ranked: list[Example], review: HowMany) -> list[Example]:
    """Flag exactly so many of the unchecked labels, from the top of the ranking.

    A label that is flagged only to fill that number gets its strongest rival as the suggestion.
    """
    count = count_of(review, sum(not each.checked for each in ranked))  # Checked ones rank last.
    top = [
        each if each.flagged else replace(each, flagged=True, suggested_label=each.rival)
        for each in ranked[:count]
    ]
    rest = [replace(each, flagged=False) if each.flagged else each for each in ranked[count:]]
    return sorted(top + rest, key=_doubtful_first)


def _doubtful_first(verdict: LabelVerdict) -> tuple[bool, bool, float]:
    """Return the key that ranks labels for a review."""
    return not verdict.flagged, verdict.checked, verdict.label_quality


def count_of(review: HowMany, labels: int) -> int:
    """Count how many of so many labels `--review` asks for. A share is rounded up."""
    text = str(review).strip().replace("_", "")
    if re.fullmatch(r"\d{1,3}(,\d{3})+|\d+", text):
        return min(int(text.replace(",", "")), labels)
    with suppress(ValueError, ZeroDivisionError):
        share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return math.ceil(share * labels)
    raise InputError(
        f"--review={review} is invalid: give a number of labels, as in 200, or a share, as in 5%."
    )


@dataclass(frozen=True, repr=False)
class Audit:
    """The verdicts on a set of labelled photos, and the model that reached them."""

    examples: list[Example]  # The most doubtful first.
    skipped: list[Skipped]
    others: Records  # The photos that have no label, and those of none of the classes.
    photos: dict[Path, Embedded]  # Every photo that was read.
    parts: ModelParts  # Its examples include those of any models among the sources.
    features: FeatureFiles

    def __repr__(self) -> str:
        size = f"{len(self.examples):,} {self.noun}s in {len(self.classes):,} classes"
        return f"<Audit of {size}: {len(self.flagged):,} flagged, {len(self.skipped):,} left out>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "parts" in state else _upgraded(state))

    @property
    def classifier(self) -> FewShotClassifier:
        return self.parts.classifier

    @property
    def classes(self) -> list[str]:
        return self.parts.classes

    @property
    def noun(self) -> str:
        return self.parts.encoder.noun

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

    @cached_property
    def scores(self) -> Scores | None:
        """Cross-validated scores against the given labels, if any class has two distinct photos."""
        return cross_validate(self.classifier)

    def confused_pairs(self) -> list[tuple[str, str, int]]:
        """Count, for each pair of classes, the photos of one that look like the other."""
        pairs = Counter(
            (min(names), max(names))
            for example in self.flagged
            if len(names := {example.label, example.suggested_label}) == 2
            and not example.fits_no_class
        )
        return [(first, second, count) for (first, second), count in pairs.most_common()]

    @cached_property
    def neighbours(self) -> Neighbours:
        """The neighbours of the most doubtful examples."""
        asked = self.examples[:MOST_COMPARED]
        return self.most_alike({e.path: (e.embedded, e.label, e.rival, e.row) for e in asked})

    def most_alike(self, asked: Mapping[Path, tuple[Embedded, str, str, int]]) -> Neighbours:
        """Find photos' neighbours. Each comes with its class, its rival, and its own row or -1."""
        if not asked:
            return {}
        photos, *both_classes, rows = zip(*asked.values(), strict=True)
        features = np.stack([photo.features for photo in photos])
        sides = [
            self.classifier.neighbours(features, of_class=c, leave_out=rows) for c in both_classes
        ]
        paths = {example.row: example.path for example in self.examples}
        found = np.vectorize(paths.get, [object])(np.stack(sides, 1))
        return dict(zip(asked, found.tolist(), strict=True))

    def to_frame(self) -> Any:
        """Return a pandas DataFrame like `labels.csv`, but with no guesses for the unlabelled."""
        return as_frame(*self.table(str, {}, {}))

    def table(
        self, spell: Callable[[Path], str], guesses: Mapping[Path, str], known: Mapping[Path, str]
    ) -> tuple[list[str], Iterator[list[object]]]:
        """Return the header and the rows of `labels.csv`. `spell` turns a path into a cell.

        Some unlabelled photos have `guesses`. Others are `known`: a model holds a checked label.
        """

        def name(path: Path | None) -> str:
            return (id_of(self.features.rows.get(path)) or spell(path)) if path else ""

        def row(path: Path, /, **cells: object) -> list[object]:
            naming = naming_cells(path, self.features.rows.get(path), spell)
            return [*naming.values(), *(cells.get(column, "") for column in COLUMNS)]

        def rows() -> Iterator[list[object]]:
            for file in self.skipped:
                yield row(file.path, **vars(file), flagged=file.reason != DROPPED, note=file.reason)
            for example in self.examples:
                yield row(example.path, **self._cells(example, name))
            for path, record in self.others.items():
                label, checked = known.get(path, record.label), record.checked or path in known
                note = "" if label else DROPPED if checked else "no label"
                verdict = {"suggested_label": guesses.get(path, ""), "flagged": False, "note": note}
                yield row(path, label=label, checked=checked, **verdict)

        first = next(iter(self.features.rows.values()), None)
        return [*naming_cells(None, first, spell), *COLUMNS], rows()

    def _cells(self, example: Example, name: Callable[[Path | None], str]) -> dict[str, object]:
        own, rival = (name(side[0]) for side in self.neighbours.get(example.path, [[None]] * 2))
        return vars(example) | {
            "label_quality": round(example.label_quality, 4),
            "familiarity": round(example.familiarity, 4),
            "note": self._note(example, name, rival),
            "label_neighbour": own,
            "rival_neighbour": rival,
        }

    def _note(self, example: Example, name: Callable[[Path], str], like: str) -> str:
        if twin := example.twin:
            return f"same {self.noun} as {name(twin.path)} ({twin.label})"
        if example.fits_no_class:
            return NO_CLASS
        counts = Counter(vote.label for vote in example.votes).most_common()
        if len(counts) > 1:
            return f"votes: {', '.join(f'{n} for {label}' for label, n in counts)}"
        if not example.flagged:
            return ""
        if 1 - example.familiarity > example.familiarity - example.label_quality:
            return "may fit no class"  # Being a stranger is likelier than being of another class.
        verb = "may be" if example.suggested_label == example.label else "looks like"
        return f"{verb} {example.rival}" + (f": compare {like}" if like else "")


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade an audit that release 0.3.0 pickled. It keeps its verdicts, and has no neighbours."""
    examples = [Example(**vars(e), rival=e.suggested_label, row=-1) for e in state["examples"]]
    parts = (state[name] for name in ("classifier", "encoder", "tester", "example_set", "words"))
    photos = {example.path: example.embedded for example in examples}
    features = FeatureFiles({p: row for p, row in photos.items() if isinstance(row, FeatureRow)})
    audit = Audit(examples, state["skipped"], state["others"], photos, ModelParts(*parts), features)
    return vars(audit) | {"neighbours": {}}
