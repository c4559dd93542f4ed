"""Finding the labels to fix."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path

from rnnp.errors import InputError
from rnnp.labels.names import NONE
from rnnp.labels.table import TableLayout, write_table
from rnnp.labels.table_paths import speller
from rnnp.photos.collection import Collection, Options, in_sampling_order
from rnnp.photos.findings import Audit, HowMany, count_of
from rnnp.photos.frames import Sources
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import PAGE, TABLE, reserved
from rnnp.photos.predict import answer_each
from rnnp.photos.review.static_page import MOST_ON_A_PAGE, Entry, Review, write_review
from rnnp.photos.summary import summarise
from rnnp.testers.own import TesterChoice
from rnnp.util.arguments import StrPath
from rnnp.util.console import say


def audit_photos(
    photos: Sources,
    output: StrPath | None = None,
    *,
    review: HowMany | None = None,
    backbone: str | Path | None = None,
    tester: TesterChoice | None = None,
    describe: Mapping[str, str] | None = None,
    image_size: int | None = None,
    device: str = "auto",
    root: StrPath | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
) -> Audit:
    """Judge every photo's label.

    Args:
        photos: A folder with a folder per class, or a CSV file of `path,label`, or an `.npz`
            file of features. Or a list of those, and of fitted models, whose examples join the
            photos. The model also learns from photos that have no label, and from `_none`.
            A DataFrame, or pairs of a photo and its label, may stand for a CSV file.
        output: The folder for `labels.csv` and `review.html`. Without it, nothing is written.
        review: How many of the most doubtful labels to flag: a number, or a share of the unchecked
            ones such as 0.05 or "5%". By default, those that deserve a second look.
        backbone: "small", "siglip2", "best", a timm name, a checkpoint, or "bundled". By default
            it is that of a model among the sources, or else "best".
        tester: The name of a tester that works on features, the run of a Sieve that you trained,
            or a `Tester` class. By default it is a given model's, or else Sieve.
        describe: Words for a class whose name says little: `{"akiec": "actinic keratosis"}`.
        image_size: The side of the backbone's input. By default its own, or 224 for DINOv2.
        device: Where the backbone runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
        root: The folder of a table's photos, if they are not where the table says.
        path_column: The name of a table's column of paths, if it is an unusual one.
        label_column: The name of a table's column of labels, if it is an unusual one.
        overwrite: Whether to replace files that exist. An input is never replaced.
    """
    if review is not None:
        count_of(review, 0)  # This refuses a bad value before any photo is read.
    layout = TableLayout(root, path_column, label_column)
    options = Options(backbone, tester, image_size, device, describe or {}, layout)
    collection = Collection.of(photos, options)
    if not collection.labelled:
        raise InputError("A model holds no photos to audit: give a folder or a CSV file too.")
    outputs = [] if output is None else [Path(output, TABLE), Path(output, PAGE)]
    with reserved(outputs, collection.inputs, overwrite):
        audit = collection.audit(review)
        if outputs:
            _write(audit, collection, *outputs)
    return audit


def _write(audit: Audit, collection: Collection, table: Path, page: Path) -> None:
    options = collection.options
    guesses = _guesses(audit, options.device)
    unsure = sorted((e for e in guesses if e.rival), key=attrgetter("chance"))[:MOST_ON_A_PAGE]
    asked = {e.path: (e.embedded, e.suggested, e.rival, -1) for e in unsure if e.embedded}
    review = Review(
        collection.sources,
        audit.classes,
        [*_entries(audit), *guesses],
        summary=summarise(audit),
        alike=audit.neighbours | audit.most_alike(asked),
        calibrated=audit.classifier.beliefs_.are_chances,
        is_least=not audit.classifier.has_trials_,
        options={
            "--backbone": options.backbone,
            "--image-size": options.image_size,
            "--tester": audit.parts.tester if isinstance(options.tester, type) else options.tester,
            "--describe": [f"{name}={words}" for name, words in options.describe.items()],
        },
    )
    write_review(page, review)
    suggested = {entry.path: NONE if entry.unfamiliar else entry.suggested for entry in guesses}
    # Beyond the pile's sample, only these answers show which photos a model knows as checked.
    known = {entry.path: entry.label for entry in guesses if entry.checked}
    write_table(table, *audit.table(speller(table), suggested, known))


def _guesses(audit: Audit, device: str) -> list[Entry]:
    """Guess the unlabelled photos' classes. Embedding is slow, so it stops at one page."""
    pile, features = audit.unlabelled, audit.features
    if len(pile) > MOST_ON_A_PAGE and not features:
        pile = sorted(in_sampling_order(pile)[:MOST_ON_A_PAGE])
        say(
            f"The page shows {len(pile):,} of the unlabelled photos. `rnnp predict` names them all."
        )
    if not pile:
        return []
    # Three choices hold the guess and its rival, even where `_none` comes first.
    answered = answer_each(PhotoModel.of(audit), pile, features, 3, device, previews=True)
    return [answer.entry(embedded) for answer, embedded in answered]


def _entries(audit: Audit) -> Iterator[Entry]:
    """Yield the review page's entries for the photos that have a label, and the files left out."""
    for each in audit.examples:
        yield Entry(
            each.path,
            each.embedded,
            each.label,
            suggested=each.rival if each.flagged and not each.fits_no_class else each.label,
            chance=each.label_quality,
            flagged=each.flagged,
            checked=each.checked,
            unfamiliar=each.fits_no_class,
            group=each.group,
            rival=each.rival,
        )
    for path in audit.strangers:
        yield Entry(path, audit.photos[path], NONE, checked=audit.others[path].checked)
    for file in audit.skipped:
        embedded = audit.photos.get(file.path) or audit.features.rows.get(file.path)
        yield Entry(file.path, embedded, file.label, checked=file.checked, note=file.reason)
