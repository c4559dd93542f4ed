"""`rnnp audit`, `rnnp fit` and `rnnp predict`."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rnnp.console import say, table_lines
from rnnp.defaults import DEFAULT_BACKBONE, DEFAULT_TESTER
from rnnp.errors import InputError

if TYPE_CHECKING:
    from rnnp.photos.examples import Audit
    from rnnp.photos.predict import Answer

Photos = Annotated[
    Path, typer.Argument(help="A folder with a folder per class, or a CSV file of path,label.")
]
Backbone = Annotated[
    str, typer.Option(help="A timm name, a checkpoint, or bundled, which needs no download.")
]
Tester = Annotated[str, typer.Option(help="Any tester that works on features, such as rnnp.")]
ImageSize = Annotated[
    int | None, typer.Option(help="The backbone's input, in pixels. Its own, or 224 for DINOv2.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that exists.")]


def audit(
    photos: Photos,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for labels.csv and review.html.")
    ],
    backbone: Backbone = DEFAULT_BACKBONE,
    tester: Tester = DEFAULT_TESTER,
    image_size: ImageSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the photos whose labels are probably wrong, and write a page to review them on."""
    from rnnp.photos.audit import PAGE, TABLE, audit_photos

    found = audit_photos(
        photos, output, backbone=backbone, tester=tester, image_size=image_size, overwrite=overwrite
    )
    _summarise(found)
    say(f"Open {output / PAGE} to review them. The same list is in {output / TABLE}.")


def fit(
    photos: Photos,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's .safetensors file.")],
    backbone: Backbone = DEFAULT_BACKBONE,
    tester: Tester = DEFAULT_TESTER,
    image_size: ImageSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a classifier from labelled photos, even if some of the labels are wrong."""
    from rnnp.photos.model import fit_photos

    model = fit_photos(
        photos, output, backbone=backbone, tester=tester, image_size=image_size, overwrite=overwrite
    )
    assert model.audit is not None
    _summarise(model.audit)
    say(f"Model: {output}")


def predict(
    model: Annotated[Path, typer.Argument(help="The file that rnnp fit wrote.")],
    paths: Annotated[list[Path], typer.Argument(help="Photos, and folders of photos.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file. Without it, print a table.")
    ] = None,
    top_k: Annotated[int, typer.Option(help="How many classes to name per photo.")] = 1,
    overwrite: Overwrite = False,
) -> None:
    """Name the class of each new photo."""
    from rnnp.photos.model import PhotoModel
    from rnnp.photos.predict import cells, header, predict_photos, write_answers
    from rnnp.photos.sources import require_writable

    if output is not None:
        if output.exists() and model.exists() and output.samefile(model):
            raise InputError(f"{output} is the model: give the predictions another name.")
        require_writable(output, overwrite)
    loaded = PhotoModel.load(model)
    top_k = min(top_k, len(loaded.classes))
    answers = _tallied(predict_photos(loaded, paths, top_k=top_k))
    if output is None:
        _print_table([header(top_k), *([answer.path, *cells(answer, top_k)] for answer in answers)])
    else:
        write_answers(output, answers, top_k)
        say(f"Predictions: {output}")


def _summarise(found: "Audit") -> None:
    for file in found.skipped:
        say(_printable(f"Left out {file.path} ({file.reason})"))
    for example in found.examples:
        if (twin := example.twin) and example.label < twin.label:
            both = f"{example.path} ({example.label}) and {twin.path} ({twin.label})"
            say(_printable(f"The same photo has two labels: {both}"))
    say(
        f"{len(found.examples):,} photos in {len(found.classes)} classes: "
        f"{len(found.flagged):,} flagged as doubtful, {len(found.skipped):,} more left out."
    )


def _tallied(answers: Iterable["Answer"]) -> Iterator["Answer"]:
    named = unreadable = 0
    for answer in answers:
        if answer.note:
            say(_printable(f"No answer for {answer.path} ({answer.note})"))
            unreadable += 1
        else:
            named += 1
        yield answer
    say(f"{named:,} classified, {unreadable:,} unreadable.")


def _print_table(rows: Sequence[Sequence[object]]) -> None:
    texts = [
        [f"{cell:.1%}" if isinstance(cell, float) else _printable(str(cell)) for cell in row]
        for row in rows
    ]
    lines = table_lines(texts[0], texts[1:], labels=len(texts[0]))
    encoding = sys.stdout.encoding
    print("\n".join([lines[0], *lines[2:]]).encode(encoding, "backslashreplace").decode(encoding))


def _printable(text: str) -> str:
    """A file's name may hold bytes that a terminal would obey, or that are not text at all."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
