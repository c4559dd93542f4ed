"""Reading the folders, tables, feature files and models of a command as one set of examples."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Self

import numpy as np

from rnnp.defaults import DEFAULT_BACKBONE, DEFAULT_TESTER, require_size
from rnnp.episode import Tester
from rnnp.errors import InputError, some
from rnnp.estimator.classifier import FewShotClassifier, build_tester
from rnnp.estimator.unlabelled import most_landmarks
from rnnp.labels.feature_file import is_feature_file
from rnnp.labels.names import NONE, require_distinct
from rnnp.labels.sources import (
    Records,
    Skipped,
    merge_sources,
    read_source,
    require_labels,
    require_usable,
)
from rnnp.labels.table import DROPPED, TableLayout
from rnnp.photos.bursts import groups_of
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.encoder import Encoder, checkpoint_named
from rnnp.photos.embedding.feature_rows import FeatureFiles, id_of
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.findings import Audit, HowMany, judged_examples, with_most_doubtful_flagged
from rnnp.photos.frames import Sources, as_sources
from rnnp.photos.judging import judge
from rnnp.photos.model_file import ModelParts, is_model, read_model
from rnnp.photos.outputs import HOLDS_LABELS
from rnnp.photos.recognition import hashes_of, sketches_of
from rnnp.photos.splits import refuse_splits
from rnnp.testers import TESTERS
from rnnp.testers.own import TesterChoice, choose_tester
from rnnp.util.console import say
from rnnp.util.devices import choose_device
from rnnp.util.fingerprint import fingerprint


@dataclass(frozen=True)
class Options:
    """The options that the photo commands share. `audit_photos` describes them."""

    backbone: str | Path | None = None
    tester: TesterChoice | None = None
    image_size: int | None = None
    device: str = "auto"
    describe: Mapping[str, str] = field(default_factory=dict)
    layout: TableLayout = field(default_factory=TableLayout)


@dataclass(frozen=True)
class Method:
    """The backbone and the tester that the options, or the models among the sources, call for."""

    models: list[ModelParts]
    encoder: Encoder
    tester: str  # The tester's name, as a model's file stores it.
    constructor: str | Callable[..., Tester]
    words: dict[str, str]  # By class, the words that the backbone reads in place of its name.

    @cached_property
    def stored_classes(self) -> list[str]:
        return [*dict.fromkeys(name for model in self.models for name in model.examples.classes)]

    def classifier(self, classes: Sequence[str]) -> FewShotClassifier:
        """Return an unfitted classifier, with the features of these names if the backbone has any.

        The names' features that a model holds are reused, to avoid loading the text encoder. If any
        is lacking, all are made anew, since an earlier release worded its prompts differently.
        """
        known = {
            name: np.asarray(vector)
            for model in self.models
            for name, vector in (model.classifier.descriptions or {}).items()
            if model.words.get(name) == self.words.get(name)
        }
        new = self.encoder.descriptions([] if known.keys() >= {*classes} else classes, self.words)
        return self.encoder.classifier(self.constructor, None if new is None else known | new)


@dataclass(frozen=True)
class Collection:
    """The sources that the user named, with their labels read but none of their photos."""

    options: Options
    labelled: dict[Path, Records] = field(default_factory=dict)  # By folder, table or feature file.
    model_files: list[Path] = field(default_factory=list)
    features: FeatureFiles = field(default_factory=FeatureFiles)  # If any, there are no photos.

    @classmethod
    def of(cls, sources: Sources, options: Options) -> Self:
        paths = as_sources(sources, options.layout)
        models = [path for path in paths if is_model(path)]
        features = FeatureFiles.among(paths)
        for file, records in features.records.items():
            require_usable(file, records)
        read = features.read_table if features else read_source
        labelled = {
            path: features.records.get(path) or read(path, options.layout)
            for path in paths
            if path in features.records or not (path in models or is_feature_file(path))
        }
        return cls(options, labelled, models, features)

    @property
    def sources(self) -> list[Path]:
        return [*self.labelled, *self.model_files]

    @cached_property
    def records(self) -> Records:
        """One record for each file that the folders and tables list."""
        return merge_sources(self.labelled.values())

    @cached_property
    def models(self) -> list[ModelParts]:
        """The models among the sources. Their classifiers are left unfitted, to save time."""
        return [read_model(path, fitted=False) for path in self.model_files]

    @property
    def inputs(self) -> dict[Path, str]:
        """The files that no output may replace, each with its role."""
        roles = dict.fromkeys(self.sources, HOLDS_LABELS)
        checkpoint = self.options.backbone and checkpoint_named(self.options.backbone)
        return roles | ({checkpoint: "is the backbone"} if checkpoint else {})

    def require_labels(self) -> None:
        """Refuse sources among which nothing has a label."""
        if self.labelled and not self.model_files:
            require_labels(next(iter(self.labelled)), self.records.values())

    def audit(self, review: HowMany | None = None) -> Audit:
        """Embed the photos, fit a classifier to them and any models' examples, and judge them.

        With `review`, that many labels are flagged, whether or not they are probably wrong.
        """
        self.require_labels()
        method = self.method()
        examples, photos, skipped = self._gather(method.encoder)
        examples, classifier, verdicts = judge(
            examples, method.classifier(examples.classes), bursts=method.encoder.has_backbone
        )
        words = {name: text for name, text in method.words.items() if name in classifier.classes_}
        parts = ModelParts(classifier, method.encoder, method.tester, examples, words)
        records = dict(zip(photos, examples.records, strict=False))
        dropped = (path for path, each in records.items() if each.dropped)
        skipped += [Skipped(path, "", DROPPED, True, id_of(photos[path])) for path in dropped]
        others = {p: each for p, each in records.items() if not (each.has_class or each.dropped)}
        judged = judged_examples(photos, examples, verdicts)
        if review is not None:
            judged = with_most_doubtful_flagged(judged, review)
        return Audit(judged, skipped, others | self._unread, photos, parts, self.features)

    def method(self, *, may_grow: bool = False) -> Method:
        """Choose the tester and the backbone, and refuse classes that they could not fit.

        With `may_grow`, more labels are to come, so the classes are not checked.
        """
        tester, describe = self.options.tester, self.options.describe
        choose_device(self.options.device)
        # The tester comes first, because choosing it imports any class that a model needs.
        name, constructor = choose_tester(tester or DEFAULT_TESTER)
        if self.models and not tester:
            name, constructor = self.models[-1].tester, self.models[-1].classifier.tester
            # New photos get today's weights. Without any, the model's answers must not change.
            if self.labelled and name in TESTERS:
                constructor = name
        built = build_tester(constructor)
        if not may_grow:
            self._require_fittable(built)
        encoder = self.encoder()
        if describe and not encoder.reads_names:
            raise InputError(
                f"The backbone {encoder.name} doesn't read class names: leave out --describe, "
                "or fit the photos with --backbone best."
                if encoder.has_backbone
                else "A feature file has no backbone to read class names: leave out --describe."
            )
        built.check_backbone(encoder.fingerprint)
        if not self.features:
            encoder = encoder.scaled_to(
                [p for p in self.records if may_grow or p not in self._unread]
            )
        words = {key: text for model in self.models for key, text in model.words.items()}
        return Method(self.models, encoder, name, constructor, words | dict(describe))

    def encoder(self) -> Encoder:
        """Return the models' encoder, which the options must agree with, or else the one named."""
        backbone, image_size = self.options.backbone, self.options.image_size
        is_named = backbone is not None or image_size is not None
        if self.features and is_named:
            raise InputError(
                f"{self.features} holds features already: leave out --backbone and --image-size."
            )
        if not self.models and self.features:
            return Encoder.without_backbone(self.features.views)
        if not self.models:
            return Encoder.named(backbone or DEFAULT_BACKBONE, image_size)
        first, encoder = self.model_files[0], self.models[0].encoder
        if self.labelled:
            self.features.require_match(encoder, first)
        for path, model in zip(self.model_files, self.models, strict=True):
            if (shared := encoder.shared_with(model.encoder)) is None:
                raise InputError(
                    f"{first} and {path} differ in their backbone or preprocessing, so their "
                    "features don't compare: give one of them, and the other's photos."
                )
            encoder = shared
        named = backbone or encoder.name, image_size or encoder.framing.size
        if is_named and not (encoder.has_backbone and encoder.shared_with(Encoder.named(*named))):
            raise InputError(
                f"{first} holds features of {encoder.name}, and new ones must match them: "
                "leave out --backbone and --image-size, or give its photos in its place."
            )
        return encoder

    def read(
        self, paths: Sequence[Path], encoder: Encoder
    ) -> tuple[dict[Path, Embedded], list[Skipped]]:
        """Embed the photos, and list those that are unreadable."""
        outcomes = self.features.outcomes(paths, encoder, previews=True, device=self.options.device)
        readable, skipped = {}, []
        for path, outcome in zip(paths, outcomes, strict=True):
            if isinstance(outcome, str):
                skipped.append(self.left_out(path, f"unreadable: {outcome}"))
            else:
                readable[path] = outcome
        return readable, skipped

    def left_out(self, path: Path, reason: str) -> Skipped:
        """Describe a file, or a feature file's row, that is left out for this reason."""
        record, row = self.records[path], self.features.rows.get(path)
        return Skipped(path, record.label, reason, record.is_decided, id_of(row))

    def examples(self, photos: Mapping[Path, Embedded], stored: Sequence[ExampleSet]) -> ExampleSet:
        """Join what `read` gave with each photo's record and group.

        A feature file's row that is one of the `stored` ones, but for rounding, takes its hash.
        """
        records = [self.records[path] for path in photos]
        if not self.features:
            return ExampleSet.of_photos([*photos.values()], records)
        rows = [self.features.rows[path] for path in photos]
        examples = ExampleSet.of_features(np.stack([row.features for row in rows]), records)
        hashes = hashes_of(rows)
        for known in stored:
            hashes = known.hashes_as_known(examples.features, hashes)
        examples.sketches[examples.dropped] = sketches_of(examples.features[examples.dropped])
        return replace(examples, hashes=hashes, groups=groups_of(examples.features, rows, records))

    def _gather(self, encoder: Encoder) -> tuple[ExampleSet, dict[Path, Embedded], list[Skipped]]:
        """Return all the examples, the photos that are their first rows, and the unreadable files.

        A dropped photo is read too, because only its content shows whether a model holds it.
        """
        for source, records in self.labelled.items():
            if source.is_dir():
                refuse_splits(source, records, encoder, self.options.device)
        photos, skipped = self.read([p for p in self.records if p not in self._unread], encoder)
        if skipped and not photos:
            raise unreadable("None of the new photos is readable", skipped)
        sets = [model.examples for model in self.models]
        if sets and any(file.checked and not file.label for file in skipped):
            say("A dropped photo whose file can't be read stays in any model that holds it.")
        if photos:
            sets.append(self.examples(photos, sets))
        examples = reduce(ExampleSet.updated, sets)
        # If the pile is too large, it loses unlabelled rows that came from models.
        spare = np.flatnonzero(examples.is_unlabelled)[self._pile_size :]
        examples = examples.where(np.delete(np.arange(len(examples)), spare[spare >= len(photos)]))
        if len(examples.classes) < 2:
            raise unreadable("Fewer than two classes are left with a readable photo", skipped)
        require_distinct(examples.classes)
        return examples, photos, skipped

    def _require_fittable(self, tester: Tester) -> None:
        """Refuse classes that `tester` could not fit, before any time is spent on their photos."""
        sizes = self._class_sizes
        if len(sizes) < 2:
            found = f"only the class {min(sizes)!r}" if sizes else "no class"
            raise InputError(
                f"{some([*map(str, self.sources)])} has {found}: give two classes or more"
                + ("." if self.features else ", each a folder of photos or a label in a CSV file.")
            )
        if unknown := self.options.describe.keys() - sizes.keys():
            raise InputError(
                f"--describe names {some(unknown)}, which is not a class: "
                f"choose from {some(sizes)}."
            )
        count = sizes.total() + sum(record.label == NONE for record in self.records.values())
        require_size(count, len(sizes))
        tester.check_size(count)
        tester.check(len(sizes), max(sizes.values()))

    @cached_property
    def _class_sizes(self) -> Counter[str]:
        """The least size that each class will have, if all of its photos are readable."""
        sizes = Counter(record.label for record in self.records.values() if record.has_class)
        require_distinct(sizes)
        for examples in (model.examples for model in self.models):
            sizes |= Counter(examples.labels[examples.has_class])  # They may be the same photos.
        return sizes

    @property
    def _pile_size(self) -> int:
        return most_landmarks(self._class_sizes.total())

    @cached_property
    def _unread(self) -> Records:
        """The unlabelled photos beyond the sample that the model learns from."""
        pile = in_sampling_order(path for path, each in self.records.items() if each.is_unlabelled)
        return {path: self.records[path] for path in sorted(pile[self._pile_size :])}


def unreadable(problem: str, skipped: Sequence[Skipped]) -> InputError:
    """Return an error that states `problem`, and points at one of the files that caused it."""
    if not skipped:
        return InputError(f"{problem}: label more photos, or drop fewer.")
    if skipped[0].id is not None:
        return InputError(f"{problem}. Id {skipped[0].id}, for one, is {skipped[0].reason}.")
    return InputError(
        f"{problem}. {skipped[0].path}, for one, is {skipped[0].reason}. Check the files. A CSV "
        "file's paths start from its own folder, or from the one that you give as --root."
    )


def in_sampling_order(pile: Iterable[Path]) -> list[Path]:
    """Shuffle by a hash of the names, so that a sample hardly changes as photos come or go."""
    return sorted(pile, key=lambda path: fingerprint(path.parent.name, path.name))
