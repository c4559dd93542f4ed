"""The static review page: one file, with its previews, style and script inside."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rnnp import spreadsheet
from rnnp.estimator import FewShotClassifier
from rnnp.labels.feature_file import is_feature_file
from rnnp.nets.views import NETWORKS
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.feature_rows import FeatureRow
from rnnp.photos.model_file import is_model
from rnnp.photos.review.rendering import render
from rnnp.photos.review.typical import ALIKE, central_first
from rnnp.testers import TESTERS
from rnnp.util.console import quoted, say
from rnnp.util.files import atomic_write
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import common_start

TYPICAL = 7  # Up to six are shown, and the photo under review may be one of them.
MOST_ON_A_PAGE = 10_000  # Of those with a label, and again of those without, beside typical ones.
MOST_EXPLAINED = 1000  # A full page still finds room for the examples most like so many questions.
LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Entry:
    """A file, and what is known of its class."""

    path: Path  # Absolute.
    embedded: Embedded | None  # With its preview. None if the file is unreadable.
    label: str = ""
    suggested: str = ""
    chance: float | None = None  # That `label` is right, or with no label, that `suggested` is.
    flagged: bool = False
    checked: bool = False
    unfamiliar: bool = False
    group: int | None = None  # Shared by a burst or by near-copies, whatever their labels.
    note: str = ""
    rival: str = ""  # The likeliest class other than its label, or with no label, than the guess.
    row: int = -1  # Its place among the classifier's examples, if it is one.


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
    # The command's options that `rnnp fit` must be given too. A list repeats its option.
    options: Mapping[str, object] = field(default_factory=dict)
    classifier: FewShotClassifier | None = None  # One whose examples are among the entries.


def write_review(page: Path, review: Review) -> None:
    ranked = sorted(review.entries, key=_doubtful_first)
    typical, kept = _typical_photos(review.classes, ranked), _most_doubtful(ranked)
    alike = _alike(review.classifier, ranked, kept) if review.classifier else {}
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
    """With very many classes, fewer photos stand for each, so that the page stays small."""
    return min(TYPICAL, MOST_ON_A_PAGE // (2 * classes) or 1)


def _most_doubtful(ranked: list[Entry]) -> list[int]:
    """The positions of the entries that a browser has room for."""
    has_label = np.array([bool(entry.label) for entry in ranked], bool)
    kinds = (np.flatnonzero(kind)[:MOST_ON_A_PAGE] for kind in (has_label, ~has_label))
    return sorted(np.concatenate([*kinds]).tolist())


def _alike(
    classifier: FewShotClassifier, entries: list[Entry], asked: list[int]
) -> dict[int, list[int]]:
    """By position, the examples most like an entry: those of its class, then of its rival."""
    features = {n: e.embedded.features for n in asked if (e := entries[n]).embedded and e.rival}
    if not features:
        return {}
    positions = {entry.row: n for n, entry in enumerate(entries) if entry.row >= 0}
    queries, own = np.stack([*features.values()]), [entries[n] for n in features]
    found = [
        classifier.neighbours(queries, ALIKE, of_class=classes, leave_out=[e.row for e in own])
        for classes in ([e.label or e.suggested for e in own], [e.rival for e in own])
    ]
    rows = zip(features, np.hstack(found).tolist(), strict=True)
    return {n: [positions[row] for row in each if row in positions] for n, each in rows}


def _doubtful_first(entry: Entry) -> tuple[bool, bool, bool, bool, float]:
    doubted = bool(entry.label) and (entry.flagged or entry.unfamiliar)
    chance = 1 if entry.chance is None else entry.chance  # An unjudged label is not in doubt.
    return not entry.embedded, entry.checked, not entry.label, not doubted, chance


def _as_typed(options: Mapping[str, object]) -> Iterator[str]:
    """The options as words for a shell in any folder."""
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
    """What the page's script works on. Of the `unseen`, it needs only their rows in its table."""
    root = common_start(entry.path.parts[:-1] for entry in review.entries)
    names = [Path(*entry.path.parts[len(root) :]).as_posix() for entry in entries]
    # Copies share an id, and so a choice. An unreadable file has only its name to go by.
    ids = [
        entry.embedded.pixels.hex() if entry.embedded else fingerprint(name)
        for entry, name in zip(entries, names, strict=True)
    ]
    groups = _groups(entries)
    feature_files = [*filter(is_feature_file, review.sources)]
    # What `rnnp fit` needs beside the table that the page saves.
    sources = [
        *([review.model] if review.model else filter(is_model, review.sources)),
        *feature_files,
    ]
    return {
        "noun": "row" if feature_files else "photo",
        "predicted": bool(review.model),
        "modelClasses": [*review.classes] if any(map(is_model, sources)) or review.model else [],
        "summary": asdict(review.summary),
        "calibrated": review.calibrated,
        "isLeast": review.is_least,
        "root": Path(*root).as_posix(),
        "sources": [quoted(str(source.resolve())) for source in sources],
        "options": [*_as_typed(review.options)],
        "spreadsheet": [
            pattern.pattern
            for pattern in (spreadsheet.FORMULA, spreadsheet.VALUE, spreadsheet.KEPT_AS_TYPED)
        ],
        "keyColumns": [*_keys(entries[0])] if entries else [],
        "unseen": [
            [[*_keys(entry).values()], entry.label, bool(entry.checked), bool(entry.flagged)]
            for entry in unseen
            if entry.label or entry.checked
        ],
        "photos": [
            {
                "content": id_,
                "group": str(id_ if group is None else group),
                "name": name,
                "keys": [*_keys(entry).values()],
                "url": entry.path.as_uri(),
                "label": entry.label,
                "suggested": entry.suggested,
                "rival": entry.rival,
                "chance": None if entry.chance is None else round(float(entry.chance), 4),
                "flagged": bool(entry.flagged),
                "checked": bool(entry.checked),
                "unfamiliar": bool(entry.unfamiliar),
                "note": entry.note,
            }
            | _as_a_row(entry.embedded)
            for entry, id_, group, name in zip(entries, ids, groups, names, strict=True)
        ],
    }


def _keys(entry: Entry) -> dict[str, str]:
    """The cells that name an entry in the table that the page saves."""
    row = entry.embedded
    return row.keys if isinstance(row, FeatureRow) else {"path": entry.path.as_posix()}


def _as_a_row(row: Embedded | None) -> dict[str, str]:
    """A feature file's row goes by its id, and its text stands in for a picture.

    Only its copies share its card, since one choice can't cover all that a speaker said.
    """
    if not isinstance(row, FeatureRow):
        return {}
    text = (row.text or row.id)[:LONGEST_TEXT]
    return {"name": row.id, "url": "", "text": text, "group": row.pixels.hex()}


def _groups(entries: list[Entry]) -> list[int | str | None]:
    """Each entry's group. A copy of a photo that has one shares it, whatever its own label."""
    pixels = [entry.embedded.pixels if entry.embedded else b"" for entry in entries]
    grouped = {key: e.group for key, e in zip(pixels, entries, strict=True) if e.group is not None}
    return [grouped.get(key, key.hex()) if key else None for key in pixels]


def _typical_photos(classes: Sequence[str], entries: list[Entry]) -> dict[str, list[int]]:
    """Per class, the positions of the trusted photos nearest its centre, one from each group.

    A class with no labelled photo here, as in a prediction, takes the surest of those suggested.
    """
    features = {row: entry.embedded.features for row, entry in enumerate(entries) if entry.embedded}
    groups, most = _groups(entries), typical_per_class(len(classes))
    mean = sum(features.values(), np.zeros(1)) / max(len(features), 1)
    labelled: dict[str, dict[object, int]] = defaultdict(dict)
    guessed: dict[str, dict[object, int]] = defaultdict(dict)
    for row in reversed(features):  # The surest first.
        entry = entries[row]
        if entry.checked or not (entry.flagged or entry.unfamiliar):
            members = labelled[entry.label] if entry.label else guessed[entry.suggested]
            members.setdefault(groups[row], row)

    def by_centrality(rows: list[int]) -> list[int]:
        return [rows[n] for n in central_first(np.stack([features[row] for row in rows]) - mean)]

    return {
        name: (
            by_centrality([*labelled[name].values()])
            if labelled[name]
            else [*guessed[name].values()]
        )[:most]
        for name in classes
    }
