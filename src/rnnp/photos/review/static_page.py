"""The static review page: one file, with its previews, style and script inside."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rnnp import spreadsheet
from rnnp.labels.feature_file import is_feature_file
from rnnp.nets.views import NETWORKS
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.feature_rows import FeatureRow
from rnnp.photos.model_file import is_model
from rnnp.photos.review.rendering import render
from rnnp.photos.review.typical import central_first
from rnnp.testers import TESTERS
from rnnp.util.console import quoted, say
from rnnp.util.files import atomic_write
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import common_start

TYPICAL = 7  # The page keeps this many typical photos of a class, since answers may change some.
MOST_ON_A_PAGE = 10_000  # A page holds this many photos with a label, and as many without one.
MOST_EXPLAINED = 1000  # Even a full page adds the examples most like its first 1,000 questions.
LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Entry:
    """A file, and what is known of its class."""

    path: Path  # Absolute.
    embedded: Embedded | None  # This has the preview, or is None if the file is unreadable.
    label: str = ""
    suggested: str = ""
    chance: float | None = None  # The chance that `label`, or if it is empty `suggested`, is right.
    flagged: bool = False
    checked: bool = False
    unfamiliar: bool = False
    group: int | None = None  # Shared by a burst or by near-copies, whatever their labels.
    note: str = ""
    rival: str = ""  # The likeliest class other than the label, or other than the guess.

    @property
    def content(self) -> str:
        """An id that copies share, so that they take one answer."""
        return self.embedded.pixels.hex() if self.embedded else fingerprint(str(self.path))

    @property
    def keys(self) -> dict[str, str]:
        """The cells that name the entry in the table that the page saves, by their columns."""
        row = self.embedded
        return row.keys if isinstance(row, FeatureRow) else {"path": self.path.as_posix()}


@dataclass(frozen=True)
class Summary:
    """How good the model is, in words and in a row per class."""

    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Review:
    """What a page shows: an audit, or with a `model`, its predictions."""

    sources: Sequence[Path]  # The folders, tables or photos that the user named.
    classes: Sequence[str]
    entries: Sequence[Entry]
    model: Path | None = None
    summary: Summary = Summary()
    calibrated: bool = True  # If not, an entry's `chance` is only a score to sort by.
    is_least: bool = True  # Whether the chances miss the wrong labels that look right.
    # `rnnp fit` must be given these options too. A list stands for an option that is repeated.
    options: Mapping[str, object] = field(default_factory=dict)
    # By path, the examples most like an entry, as `Audit.neighbours` gives them.
    alike: Mapping[Path, Sequence[Sequence[Path | None]]] = field(default_factory=dict)


def write_review(page: Path, review: Review) -> None:
    ranked = sorted(review.entries, key=_doubtful_first)
    typical, kept = _typical_photos(review.classes, ranked), _most_doubtful(ranked)
    alike = _alike(review, ranked, kept)
    shown = sorted({*kept}.union(*typical.values(), *[*alike.values()][:MOST_EXPLAINED]))
    places = {position: place for place, position in enumerate(shown)}
    entries = [ranked[position] for position in shown]
    unseen = [entry for position, entry in enumerate(ranked) if position not in places]
    data = _data(review, entries, unseen)
    data["classes"] = [(name, [places[n] for n in each]) for name, each in typical.items()]
    for position, examples in alike.items():
        if all(n in places for n in examples):
            data["photos"][places[position]]["alike"] = [places[n] for n in examples]
    if unseen:
        say(f"The page has room for the {MOST_ON_A_PAGE:,} most doubtful. The table has them all.")
    pieces = render(
        "static",
        review.sources,
        review=review,
        noun=data["noun"],
        data=data | {"id": fingerprint(data)},  # The browser keeps the page's choices under it.
        previews=(b64encode(e.embedded.preview).decode() if e.embedded else "" for e in entries),
    )
    with atomic_write(page) as file:
        file.writelines(pieces)


def typical_per_class(classes: int) -> int:
    """Return how many photos stand for each class: fewer if there are very many classes."""
    return min(TYPICAL, MOST_ON_A_PAGE // (2 * classes) or 1)


def _most_doubtful(ranked: list[Entry]) -> list[int]:
    """Return the positions of the entries that a browser has room for."""
    has_label = np.array([bool(entry.label) for entry in ranked], bool)
    kinds = (np.flatnonzero(kind)[:MOST_ON_A_PAGE] for kind in (has_label, ~has_label))
    return sorted(np.concatenate([*kinds]).tolist())


def _alike(review: Review, entries: list[Entry], asked: list[int]) -> dict[int, list[int]]:
    """Map each asked position to those of its neighbours: of its class, and then of its rival."""
    positions = {entry.path: n for n, entry in enumerate(entries)}
    found = {n: review.alike[path] for n in asked if (path := entries[n].path) in review.alike}
    return {n: [positions[path] for path in chain(*sides) if path] for n, sides in found.items()}


def _doubtful_first(entry: Entry) -> tuple[bool, bool, bool, bool, float]:
    doubted = bool(entry.label) and (entry.flagged or entry.unfamiliar)
    chance = 1 if entry.chance is None else entry.chance  # An unjudged label is not in doubt.
    return not entry.embedded, entry.checked, not entry.label, not doubted, chance


def _as_typed(options: Mapping[str, object]) -> Iterator[str]:
    """Spell the options as words for a shell, with paths that work from any folder."""
    for option, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is None:
                continue
            word = str(value)
            is_built_in = word in (*NETWORKS, *TESTERS, "bundled")
            if option in ("--backbone", "--tester") and not is_built_in and Path(word).exists():
                word = str(Path(word).resolve())
            yield from (option, quoted(word))


def _data(review: Review, entries: list[Entry], unseen: list[Entry]) -> dict[str, Any]:
    """Gather what the page's script works on. The `unseen` only need a row in its saved table."""
    root, groups = common_start(e.path.parts[:-1] for e in review.entries), _groups(entries)
    feature_files = [*filter(is_feature_file, review.sources)]
    models = [review.model] if review.model else [*filter(is_model, review.sources)]
    patterns = spreadsheet.FORMULA, spreadsheet.VALUE, spreadsheet.KEPT_AS_TYPED
    return {
        "noun": "row" if feature_files else "photo",
        "predicted": bool(review.model),
        "modelClasses": [*review.classes] if models else [],
        "summary": asdict(review.summary),
        "calibrated": review.calibrated,
        "isLeast": review.is_least,
        "root": Path(*root).as_posix(),
        # `rnnp fit` needs these sources and options beside the table that the page saves.
        "sources": [quoted(str(source.resolve())) for source in (*models, *feature_files)],
        "options": [*_as_typed(review.options)],
        "spreadsheet": [each.pattern for each in patterns],
        "keyColumns": [*entries[0].keys] if entries else [],
        "unseen": [
            [[*entry.keys.values()], entry.label, bool(entry.checked), bool(entry.flagged)]
            for entry in unseen
            if entry.label or entry.checked
        ],
        "photos": [_photo(*pair, len(root)) for pair in zip(entries, groups, strict=True)],
    }


def _photo(entry: Entry, group: str, depth: int) -> dict[str, Any]:
    """Describe an entry to the page. Its name leaves out the first `depth` parts of its path."""
    facts = {
        "content": entry.content,
        "keys": [*entry.keys.values()],
        "label": entry.label,
        "suggested": entry.suggested,
        "rival": entry.rival,
        "chance": None if entry.chance is None else round(float(entry.chance), 4),
        "flagged": bool(entry.flagged),
        "checked": bool(entry.checked),
        "unfamiliar": bool(entry.unfamiliar),
        "note": entry.note,
    }
    if isinstance(row := entry.embedded, FeatureRow):
        # Only a row's copies share its card, since one answer can't cover all that a speaker said.
        text = (row.text or row.id)[:LONGEST_TEXT]
        return facts | {"name": row.id, "url": "", "text": text, "group": entry.content}
    name = "/".join(entry.path.parts[depth:])
    return facts | {"name": name, "url": entry.path.as_uri(), "group": group}


def _groups(entries: list[Entry]) -> list[str]:
    """Name each entry's group. Copies share one, even if they have different labels."""
    known = {entry.content: str(entry.group) for entry in entries if entry.group is not None}
    return [known.get(entry.content, entry.content) for entry in entries]


def _typical_photos(classes: Sequence[str], entries: list[Entry]) -> dict[str, list[int]]:
    """Return the positions of the trusted photos nearest each class's centre, one from each group.

    A class with no labelled photo here, as in a prediction, takes the surest of those suggested.
    """
    features = {row: entry.embedded.features for row, entry in enumerate(entries) if entry.embedded}
    groups, most = _groups(entries), typical_per_class(len(classes))
    mean = sum(features.values(), np.zeros(1)) / max(len(features), 1)
    labelled: dict[str, dict[str, int]] = defaultdict(dict)
    guessed: dict[str, dict[str, int]] = defaultdict(dict)
    for row in reversed(features):  # Go from the surest to the most doubtful.
        entry = entries[row]
        if entry.checked or not (entry.flagged or entry.unfamiliar):
            members = labelled[entry.label] if entry.label else guessed[entry.suggested]
            members.setdefault(groups[row], row)

    typical = {name: [*guessed[name].values()][:most] for name in classes}
    for name in typical.keys() & labelled.keys():
        rows = [*labelled[name].values()]
        order = central_first(np.stack([features[row] for row in rows]) - mean)
        typical[name] = [rows[place] for place in order[:most]]
    return typical
