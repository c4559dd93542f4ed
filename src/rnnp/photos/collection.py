"""Folders, tables, feature files and models, made into one set of examples for `audit` and `fit`.

`Collection.embed` does all the reading, and is slow. What it returns can be judged again and again.
"""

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
    LabelledPhoto,
    Records,
    Skipped,
    merge_sources,
    read_source,
    require_labels,
    require_usable,
)
from rnnp.labels.table import DROPPED, TableLayout
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.encoder import Encoder, checkpoint_named
from rnnp.photos.embedding.feature_rows import FeatureFiles, groups_of, id_of
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.findings import Audit, Example
from rnnp.photos.frames import Sources, as_sources
from rnnp.photos.judging import HowMany, doubtful_first, judge, with_most_doubtful_flagged
from rnnp.photos.model import PhotoModel
from rnnp.photos.model_file import is_model, read_model
from rnnp.photos.outputs import HOLDS_LABELS
from rnnp.photos.recognition import hashes_of, sketches_of
from rnnp.photos.splits import refuse_splits
from rnnp.testers import TESTERS
from rnnp.testers.own import TesterChoice, choose_tester
from rnnp.util.console import say
from rnnp.util.devices import choose_device
from rnnp.util.fingerprint import fingerprint


@dataclass(frozen=True)
class Method:
    """How examples become answers, as the options and any models among the sources decide."""

    models: list[PhotoModel]
    encoder: Encoder
    tester: str  # Its name.
    constructor: str | Callable[..., Tester]
    words: dict[str, str]  # Those that describe a class in place of its name.

    @cached_property
    def stored_classes(self) -> list[str]:
        each = (sorted({*m.examples.labels[m.examples.has_class]}) for m in self.models)
        return [*dict.fromkeys(name for classes in each for name in classes)]

    def classifier(self, classes: Sequence[str]) -> FewShotClassifier:
        """An unfitted classifier, told what these names say if the backbone reads names.

        The names' features that a model holds are reused, to avoid loading the text side. If any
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
class EmbeddedCollection:
    """All that judging needs, in memory."""

    examples: ExampleSet  # The rows of `photos` come first, and then those of the models.
    photos: dict[Path, Embedded]
    skipped: list[Skipped]  # The unreadable files.
    unread: Records  # The part of a large pile that is not learned from, and so was not embedded.
    classifier: FewShotClassifier  # Not fitted.
    method: Method
    features: FeatureFiles

    def audit(self, review: HowMany | None = None) -> Audit:
        """Judge the labels, and set each verdict beside its photo. This reads no file.

        With `review`, that many labels are flagged, whether or not they are probably wrong.
        """
        judgement = judge(self.examples, self.classifier, bursts=self.method.encoder.has_backbone)
        examples, classifier, _, verdicts = judgement
        if review is not None:
            own = {row: verdict for row, verdict in verdicts.items() if row < len(self.photos)}
            verdicts = verdicts | with_most_doubtful_flagged(own, review)
        paths, skipped, others = [*self.photos], [*self.skipped], {}
        judged: list[Example] = []
        for row, (path, embedded) in enumerate(self.photos.items()):
            record = examples.records[row]
            if record.dropped:
                skipped.append(Skipped(path, "", DROPPED, checked=True, id=id_of(embedded)))
                continue
            if not record.has_class:
                others[path] = record
                continue
            twin = None
            if (other := verdicts[row].twin_row) is not None and other < len(paths):
                twin = LabelledPhoto(paths[other], verdicts[other].label)
            facts = {"path": path, "votes": record.votes, "twin": twin, "embedded": embedded}
            judged.append(Example(**vars(verdicts[row]) | facts, row=len(judged)))
        judged.sort(key=doubtful_first)
        return Audit(
            judged,
            skipped,
            others | self.unread,
            classifier,
            self.method.encoder,
            self.method.tester,
            {name: text for name, text in self.method.words.items() if name in classifier.classes_},
            examples,
            self.features,
        )


@dataclass(frozen=True)
class Collection:
    """The sources that the user named, with their labels read but none of their photos."""

    labelled: dict[Path, Records]  # By their folder, table or feature file.
    model_files: list[Path]
    features: FeatureFiles = field(default_factory=FeatureFiles)  # If any, there are no photos.

    @classmethod
    def of(cls, sources: Sources, layout: TableLayout) -> Self:
        paths = as_sources(sources, layout)
        models = [path for path in paths if is_model(path)]
        features = FeatureFiles.among(paths)
        for file, records in features.records.items():
            require_usable(file, records)
        read = features.read_table if features else read_source
        labelled = {
            path: features.records.get(path) or read(path, layout)
            for path in paths
            if path in features.records or not (path in models or is_feature_file(path))
        }
        return cls(labelled, models, features)

    @property
    def sources(self) -> list[Path]:
        return [*self.labelled, *self.model_files]

    @cached_property
    def records(self) -> Records:
        """One record for each file that the folders and tables list."""
        return merge_sources(self.labelled.values())

    @cached_property
    def models(self) -> list[PhotoModel]:
        """Their classifiers are not fitted, since their examples are to be fitted again."""
        return [PhotoModel(*read_model(path, fitted=False), path=path) for path in self.model_files]

    def inputs(self, backbone: str | Path | None) -> dict[Path, str]:
        """The files that no output may replace, and what each of them is."""
        roles = dict.fromkeys(self.sources, HOLDS_LABELS)
        checkpoint = backbone and checkpoint_named(backbone)
        return roles | ({checkpoint: "is the backbone"} if checkpoint else {})

    def require_labels(self) -> None:
        """Refuse sources among which nothing has a label."""
        if self.labelled and not self.model_files:
            require_labels(next(iter(self.labelled)), self.records.values())

    def embed(
        self,
        backbone: str | Path | None,
        tester: TesterChoice | None,
        image_size: int | None,
        device: str,
        describe: Mapping[str, str] | None = None,
    ) -> EmbeddedCollection:
        """Load the models and embed the photos. Bad input is refused first, where possible."""
        choose_device(device)
        self.require_labels()
        method = self.method(backbone, tester, image_size, describe)
        stored, sizes = [model.examples for model in self.models], self._class_sizes
        pile_size = most_landmarks(sizes.total())
        unread = _beyond_the_sample(self.records, pile_size)
        wanted = {path: record for path, record in self.records.items() if path not in unread}
        encoder = method.encoder if self.features else method.encoder.scaled_to([*wanted])
        for source, records in self.labelled.items():
            if source.is_dir():
                refuse_splits(source, records, encoder, device)

        photos, skipped = self.read(wanted, encoder, device)
        if wanted and not photos:
            raise unreadable("None of the new photos is readable", skipped)
        if stored and any(file.checked and not file.label for file in skipped):
            say("A dropped photo whose file can't be read stays in any model that holds it.")
        if photos:
            stored.append(self.examples(photos, stored))
        examples = _with_room(reduce(ExampleSet.updated, stored), len(photos), pile_size)
        if len(classes := sorted({*examples.labels[examples.has_class]})) < 2:
            raise unreadable("Fewer than two classes are left with a readable photo", skipped)
        require_distinct(classes)
        method = replace(method, encoder=encoder)
        classifier = method.classifier(classes)
        return EmbeddedCollection(
            examples, photos, skipped, unread, classifier, method, self.features
        )

    def method(
        self,
        backbone: str | Path | None,
        tester: TesterChoice | None,
        image_size: int | None,
        describe: Mapping[str, str] | None = None,
        *,
        may_grow: bool = False,
    ) -> Method:
        """Choose the tester and the backbone. Classes that can't be fitted are refused in between.

        With `may_grow` they are not, since more labels are to come.
        """
        # This comes first, as it imports any class of the user's that a model needs.
        name, constructor = choose_tester(tester or DEFAULT_TESTER)
        if self.models and not tester:
            name, constructor = self.models[-1].tester, self.models[-1].classifier.tester
            # New photos get today's weights. With none, as when packing, the answers must stay.
            if self.labelled and name in TESTERS:
                constructor = name
        built = build_tester(constructor)
        if not may_grow:
            sizes = self._class_sizes
            _require_classes(describe or {}, sizes)
            strangers = sum(record.label == NONE for record in self.records.values())
            require_size(sizes.total() + strangers, len(sizes))
            built.check_size(sizes.total() + strangers)
            built.check(len(sizes), max(sizes.values()))
        encoder = self.encoder(backbone, image_size)
        if describe and not encoder.reads_names:
            raise InputError(
                f"The backbone {encoder.name} doesn't read class names: leave out --describe, "
                "or fit the photos with --backbone best."
                if encoder.has_backbone
                else "A feature file has no backbone to read class names: leave out --describe."
            )
        built.check_backbone(encoder.fingerprint)
        words = {key: text for model in self.models for key, text in model.words.items()}
        return Method(self.models, encoder, name, constructor, words | dict(describe or {}))

    def read(
        self, records: Records, encoder: Encoder, device: str
    ) -> tuple[dict[Path, Embedded], list[Skipped]]:
        """Embed the photos, and list those that are unreadable.

        A dropped photo is read too, because only its content shows whether a model holds it.
        """
        outcomes = self.features.outcomes([*records], encoder, previews=True, device=device)
        readable, skipped = {}, []
        for (path, record), outcome in zip(records.items(), outcomes, strict=True):
            if isinstance(outcome, str):
                reason = f"unreadable: {outcome}"
                id_ = id_of(self.features.rows.get(path))
                skipped.append(Skipped(path, record.label, reason, record.is_decided, id_))
            else:
                readable[path] = outcome
        return readable, skipped

    def examples(
        self, photos: Mapping[Path, Embedded], stored: Sequence[ExampleSet] = ()
    ) -> ExampleSet:
        """What `read` gave, with each one's record and group.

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
        return replace(examples, hashes=hashes, groups=groups_of(rows, records))

    @cached_property
    def _class_sizes(self) -> Counter[str]:
        """The least size that each class will have, if all of its photos are readable."""
        sizes = Counter(record.label for record in self.records.values() if record.has_class)
        require_distinct(sizes)
        for examples in (model.examples for model in self.models):
            sizes |= Counter(examples.labels[examples.has_class])  # They may be the same photos.
        if len(sizes) < 2:
            found = f"only the class {min(sizes)!r}" if sizes else "no class"
            raise InputError(
                f"{some([*map(str, self.sources)])} has {found}: give two classes or more"
                + ("." if self.features else ", each a folder of photos or a label in a CSV file.")
            )
        return sizes

    def encoder(self, backbone: str | Path | None, image_size: int | None) -> Encoder:
        """The models' encoder, which the options must then agree with, or else the one named."""
        models = self.models
        if self.features and (backbone is not None or image_size is not None):
            raise InputError(
                f"{self.features} holds features already: leave out --backbone and --image-size."
            )
        if not models and self.features:
            return Encoder.without_backbone(self.features.views)
        if not models:
            return Encoder.named(backbone or DEFAULT_BACKBONE, image_size)
        first, encoder = self.model_files[0], models[0].encoder
        if self.labelled:
            self.features.require_match(encoder, first)
        for path, model in zip(self.model_files[1:], models[1:], strict=True):
            if (shared := encoder.shared_with(model.encoder)) is None:
                raise InputError(
                    f"{first} and {path} differ in their backbone or preprocessing, so their "
                    "features don't compare: give one of them, and the other's photos."
                )
            encoder = shared
        if backbone is not None or image_size is not None:
            size = image_size or encoder.framing.size
            named = encoder.has_backbone and Encoder.named(backbone or encoder.name, size)
            if not named or named.cache_key != encoder.cache_key:
                raise InputError(
                    f"{first} holds features of {encoder.name}, and new ones must match them: "
                    "leave out --backbone and --image-size, or give its photos in its place."
                )
        return encoder


def unreadable(problem: str, skipped: Sequence[Skipped]) -> InputError:
    """An error that states `problem`, and points at one of the files that caused it."""
    if not skipped:
        return InputError(f"{problem}: label more photos, or drop fewer.")
    if skipped[0].id is not None:
        return InputError(f"{problem}. Id {skipped[0].id}, for one, is {skipped[0].reason}.")
    return InputError(
        f"{problem}. {skipped[0].path}, for one, is {skipped[0].reason}. Check the files. A CSV "
        "file's paths start from its own folder, or from the one that you give as --root."
    )


def in_sampling_order(pile: Iterable[Path]) -> list[Path]:
    """Shuffle by a hash of the names, so the first hardly change as photos come, go or move."""
    return sorted(pile, key=lambda path: fingerprint(path.parent.name, path.name))


def _beyond_the_sample(records: Records, size: int) -> Records:
    """The unlabelled photos outside a sample of `size`."""
    pile = in_sampling_order(path for path, record in records.items() if record.is_unlabelled)
    return {path: records[path] for path in sorted(pile[size:])}


def _with_room(examples: ExampleSet, photos: int, size: int) -> ExampleSet:
    """Cut the pile down to `size`, by leaving out unlabelled rows that came from models.

    The first `photos` rows came from files, and always stay.
    """
    pile = np.flatnonzero(examples.is_unlabelled)[size:]
    return examples.where(np.delete(np.arange(len(examples)), pile[pile >= photos]))


def _require_classes(describe: Mapping[str, str], classes: Counter[str]) -> None:
    if unknown := describe.keys() - classes.keys():
        raise InputError(
            f"--describe names {some(unknown)}, which is not a class: choose from {some(classes)}."
        )
