"""Finding the labels to fix."""

from collections.abc import Iterator
from pathlib import Path

from rnnp.defaults import DEFAULT_BACKBONE, DEFAULT_TESTER
from rnnp.label_table import relative_to_table, write_table
from rnnp.photos.examples import Audit, judge
from rnnp.photos.review import write_review
from rnnp.photos.sources import StrPath, find_labelled, require_writable

TABLE, PAGE = "labels.csv", "review.html"
COLUMNS = ("path", "label", "suggested_label", "label_quality", "flagged", "note")


def audit_photos(
    photos: StrPath,
    output: StrPath | None = None,
    *,
    backbone: str | Path = DEFAULT_BACKBONE,
    tester: str = DEFAULT_TESTER,
    image_size: int | None = None,
    overwrite: bool = False,
) -> Audit:
    """Judge every photo's label.

    Args:
        photos: A folder with a folder per class, or a CSV file of `path,label`.
        output: The folder for `labels.csv` and `review.html`. Without it, nothing is written.
        backbone: A timm name, a checkpoint, or "bundled".
        tester: The name of a tester that works on features.
        image_size: The side of the backbone's input. By default its own, or 224 for DINOv2.
        overwrite: Whether to replace files that exist.
    """
    labelled = find_labelled(Path(photos))
    if output is not None:
        for name in TABLE, PAGE:
            require_writable(Path(output, name), overwrite)
    audit = judge(labelled, backbone, tester, image_size)
    if output is not None:
        write_review(Path(output, PAGE), audit, title=Path(photos).resolve().name)
        write_table(Path(output, TABLE), COLUMNS, _rows(audit, Path(output, TABLE)))
    return audit


def _rows(audit: Audit, table: Path) -> Iterator[tuple[object, ...]]:
    for file in audit.skipped:
        yield relative_to_table(file.path, table), file.label, "", "", True, file.reason
    for example in audit.examples:
        twin = example.twin
        yield (
            relative_to_table(example.path, table),
            example.label,
            example.suggested_label,
            round(example.label_quality, 4),
            example.flagged,
            f"same photo as {relative_to_table(twin.path, table)} ({twin.label})" if twin else "",
        )
