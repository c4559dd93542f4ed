"""The command `rnnp label`, which opens the live page."""

import re
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer
from tqdm import tqdm

from rnnp.cli.photos import (
    Backbone,
    Describe,
    Device,
    ImageSize,
    LabelColumn,
    PathColumn,
    Root,
    Tester,
    prepare,
)
from rnnp.errors import InputError, some
from rnnp.images.decoding import is_photo
from rnnp.labels.names import parse_descriptions
from rnnp.labels.sources import require_photos
from rnnp.labels.table import TableLayout
from rnnp.util.console import printable, say

if TYPE_CHECKING:
    from rnnp.photos.labelling.session import Session

COMMAS = re.compile("[,\uff0c\u3001\u060c]")  # Chinese, Japanese and Arabic have their own.


def label(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The CSV file of answers. If it exists, work goes on."),
    ],
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Folders of classes or of unlabelled photos, CSV files, feature files, and models."
        ),
    ] = None,
    classes: Annotated[
        str, typer.Option(help='The classes, as in "wren, robin". The page can add more.')
    ] = "",
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(help="A folder whose subfolders are not classes, but cameras or days."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port.", show_default="any free one")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
    backbone: Backbone = None,
    tester: Tester = None,
    describe: Describe = None,
    image_size: ImageSize = None,
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Label photos on a page whose model learns from each answer, and then sort them."""
    unlabelled = [
        *(unlabelled or ()),
        *(path for path in sources or () if path.is_file() and is_photo(path)),
    ]
    sources = [path for path in sources or () if path not in unlabelled]
    if not (sources or unlabelled):
        raise InputError("Give the photos to label, as in `rnnp label photos -o labels.csv`.")
    if output.suffix.lower() != ".csv":
        raise InputError(f"{output} is where the answers go: give it a name that ends in .csv.")
    require_photos(unlabelled)
    prepare(sources, device=device, image_size=image_size)
    prepare(outputs=[output], overwrite=True)
    names = [name for name in COMMAS.split(classes) if name.strip()]
    words, layout = parse_descriptions(describe), TableLayout(root, path_column, label_column)
    from rnnp.photos.collection import Options
    from rnnp.photos.labelling.server import listen, serving
    from rnnp.photos.labelling.session import open_session

    options = Options(backbone, tester, image_size, device, words, layout)
    with (
        listen(port) as listener,
        open_session(sources, output, names, unlabelled, options) as session,
        serving(session, listener) as address,
    ):
        _say_what_was_found(session, sources)
        say(printable(f"Each answer is saved in {output} at once. To stop, press Ctrl+C."))
        with suppress(KeyboardInterrupt):
            with tqdm.external_write_mode():  # Keep the address clear of the progress bar.
                print(address, flush=True)
            if not no_browser:  # This needs a thread, since some browsers block until they close.
                Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            while True:
                time.sleep(60)
    answers = len(session.table.answered)
    say(printable(f"Answers in {output}: {answers:,}. The same command goes on from there."))


def _say_what_was_found(session: "Session", sources: list[Path]) -> None:
    records, lines = session.table.records.values(), session.table.lines.values()
    pile = sum(record.is_unlabelled for record in records)
    say(f"{len(records):,} {session.method.encoder.noun}s, {pile:,} of them with no label yet.")
    given = {line.original for line in lines} - {""}
    if given and not session.table.answered and any(path.is_dir() for path in sources):
        say(
            f"The sources give the classes {printable(some(given))}. If those are only the names "
            "of folders, start again with --unlabelled FOLDER."
        )
