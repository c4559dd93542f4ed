"""The review page: one file, with its previews, style and script inside."""

from base64 import b64encode
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from sklearn.preprocessing import normalize

from rnnp.files import atomic_write
from rnnp.fingerprint import fingerprint
from rnnp.photos.examples import Audit
from rnnp.spreadsheet import as_text

TYPICAL = 4  # Three are shown, and the photo under review may be one of them.


def write_review(page: Path, audit: Audit, title: str) -> None:
    templates = Environment(loader=PackageLoader("rnnp.photos", "."), autoescape=True)
    parts = templates.get_template("review.html").generate(
        title=title,
        audit=audit,
        data=_data(audit),
        previews=(b64encode(example.embedded.preview).decode() for example in audit.examples),
    )
    with atomic_write(page) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in parts)


def _data(audit: Audit) -> dict[str, Any]:
    """What review.js works on. Classes and photos refer to each other by position."""
    number = {name: position for position, name in enumerate(audit.classes)}
    levels = zip(*(example.path.parent.parts for example in audit.examples), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    def short(path: Path) -> str:
        return Path(*path.parts[shared:]).as_posix()

    return {
        "classes": [
            {"name": name, "cell": as_text(name), "typical": typical}
            for name, typical in typical_photos(audit).items()
        ],
        "photos": [
            {
                # A choice holds for this photo under this label, in any later audit too.
                "id": fingerprint(str(example.path), example.label, example.embedded.pixels.hex()),
                "name": short(example.path),
                # Absolute, because a browser saves the corrected table wherever it likes.
                "cell": as_text(example.path.as_posix()),
                "url": example.path.as_uri(),
                "given": number[example.label],
                "suggested": number[example.suggested_label],
                "quality": round(example.label_quality, 4),
                "flagged": example.flagged,
                "twin": example.twin and [short(example.twin.path), example.twin.label],
            }
            for example in audit.examples
        ],
        "pairs": [[number[a], number[b], count] for a, b, count in audit.confused_pairs()],
        "skipped": [[as_text(file.path.as_posix()), as_text(file.label)] for file in audit.skipped],
    }


def typical_photos(audit: Audit) -> dict[str, list[int]]:
    """Per class, the positions of the unflagged photos that lie nearest to its centre."""
    features = normalize(np.stack([example.embedded.features for example in audit.examples]))
    features = normalize(features - features.mean(0))
    trusted: dict[str, dict[bytes, int]] = {name: {} for name in audit.classes}
    for position, example in enumerate(audit.examples):
        if not example.flagged:
            trusted[example.label].setdefault(example.embedded.pixels, position)
    typical = {}
    for name, members in trusted.items():
        rows = np.array([*members.values()], int)
        closeness = features[rows] @ features[rows].sum(0)
        typical[name] = rows[np.argsort(-closeness)[:TYPICAL]].tolist()
    return typical
