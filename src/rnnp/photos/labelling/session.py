"""One sitting: the table, and two threads that read the photos and keep the model up to date."""

import random
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from threading import Event, RLock, Thread

from rnnp.errors import InputError, describe, some
from rnnp.labels.names import require_distinct
from rnnp.labels.record import Record
from rnnp.labels.sources import find_unlabelled, require_few_enough
from rnnp.labels.table_paths import absolute
from rnnp.photos.collection import Collection, Method, Options
from rnnp.photos.labelling.classes import as_class_names, require_room
from rnnp.photos.labelling.outlook import Outlook
from rnnp.photos.labelling.store import PhotoStore
from rnnp.photos.labelling.table import AnswerTable
from rnnp.photos.labelling.table_file import Line
from rnnp.photos.outputs import reserved
from rnnp.util.console import printable, say

FIRST_READ = 24  # The first question is chosen once this many photos have been read.
GROWTH = 1.25  # While photos are read, the model is refitted whenever their number grows by this.


class Session:
    """The state behind the live page. Hold `lock` to read or change it.

    Photos are named by their numbers in the store.
    """

    def __init__(
        self, sources: Sequence[Path], table: AnswerTable, method: Method, given: Collection
    ) -> None:
        self.sources, self.table, self.method, self.given = sources, table, method, given
        photos = table.records
        listed = [path for path in table.lines if path in photos]
        pile = [path for path in photos if path not in table.lines]
        random.Random(0).shuffle(pile)  # The photos that are read first are then a fair sample.
        device = given.options.device
        self.store = PhotoStore([*listed, *pile], given.features, method.encoder, device)
        self.lock = RLock()
        self.outlook: Outlook | None = None
        self.problems: dict[str, str] = {}  # Why each kind of work has failed, if it has.
        self.skipped: dict[int, None] = {}  # The skipped photos, in the order of their return.
        self.changes = self.fits = 0  # How often the table has changed, and the model was fitted.
        self._changes_learned = self._photos_recognised = 0
        self._first_labels = [photos[path].label for path in listed]
        self._is_outdated, self._stop = Event(), Event()

    @property
    def classes(self) -> list[str]:
        return [*dict.fromkeys([*self.method.stored_classes, *self.table.classes])]

    @property
    def is_learning(self) -> bool:
        """Whether the model has yet to catch up with an answer, or with the last photos."""
        is_last_step = self.store.is_whole and not self.store.finished.is_set()
        return is_last_step or self.changes != self._changes_learned

    def line(self, photo: int) -> Line:
        return self.table.lines.get(self.store.paths[photo], Line())

    def is_decided(self, photo: int) -> bool:
        return self.line(photo).record.is_decided

    @property
    def sample_left(self) -> list[int]:
        """The photos of the spot check's sample that have no answer yet. Copies count once."""
        copies = (filterfalse(self.is_decided, self.store.readable(p)) for p in self.table.sample)
        return [photo for each in copies for photo in islice(each, 1)]

    def follow_edits(self) -> None:
        """Catch up with the table on disk. If it can't be used, the page says why."""
        with self._reporting("table"):
            self._catch_up()

    def fitter(self) -> Callable[..., Outlook]:
        """Return a function that fits the model to the answers as they are now, without a lock."""
        with self.lock:
            wanted = [*self.sample_left, *(self.outlook.queue if self.outlook else [])]
            return partial(Outlook, self.store, copy(self.table), self.method, self.classes, wanted)

    def wait_for_the_model(self) -> None:
        while self.is_learning:
            time.sleep(0.005)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Read the photos and keep the model up to date, for as long as this block lasts."""
        threads = [Thread(target=work, daemon=True) for work in (self._read, self._keep_learning)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self._is_outdated.set()
            for thread in threads:
                thread.join()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change the table in this block, so that no edit is overwritten and the model learns."""
        with self.lock:
            self._catch_up()
            yield
            self._note_a_change()

    def _note_a_change(self) -> None:
        self.changes += 1
        self._is_outdated.set()

    def _catch_up(self) -> None:
        """Take in any edit to the table, and then the contents of the photos read meanwhile."""
        with self.lock:
            step, contents = self.table.step, self.store.contents[self._photos_recognised :]
            was_saved = self.table.follow_edits()
            self.table.recognise(dict(contents))
            self._photos_recognised += len(contents)
            if was_saved or step != self.table.step:
                self._note_a_change()

    def _read(self) -> None:
        labels, next_fit = self._first_labels, FIRST_READ
        stored = [model.examples for model in self.method.models]
        with self._reporting("reading"), closing(self.store.read(labels, stored)) as counts:
            for tried in counts:
                if self._stop.is_set():
                    break
                is_due = tried >= next_fit or tried == len(labels) >= FIRST_READ
                if is_due and not self.store.is_whole:
                    next_fit = int(GROWTH * tried)
                    self._is_outdated.set()
        with self.lock:
            self.store.finished.set()
            self._note_a_change()

    def _keep_learning(self) -> None:
        while self._is_outdated.wait():
            self._is_outdated.clear()
            if self._stop.is_set():  # Test this after `clear`, which may swallow the call to stop.
                return
            with self.lock:
                self.follow_edits()
                changes, fit, outlook = self.changes, self.fitter(), self.outlook
            with self._reporting("learning"):
                outlook = fit()
            with self.lock:
                self.outlook, self._changes_learned, self.fits = outlook, changes, self.fits + 1

    @contextmanager
    def _reporting(self, work: str) -> Iterator[None]:
        """Show a failure on the page, and go on: answers are still saved, and a retry may work."""
        problem = ""
        try:
            yield
        except Exception as error:
            problem = reason_for(error)
        with self.lock:
            is_news, self.problems[work] = problem != self.problems.get(work), problem
        if problem and is_news:
            say(f"Error: {problem}")


def reason_for(error: Exception) -> str:
    """Put a background failure into words. If it is a bug, also print its traceback."""
    if not isinstance(error, InputError | OSError):
        traceback.print_exception(error)
    return describe(error)


@contextmanager
def open_session(
    sources: Sequence[Path],
    output: Path,
    classes: Sequence[str] = (),
    unlabelled: Sequence[Path] = (),
    options: Options = Options(),
) -> Iterator[Session]:
    """Read the sources and the table, and start work. No other command may write the table.

    The photos in `unlabelled` have no label, whatever folders they lie in.
    """
    others = [source for source in sources if source.resolve() != output.resolve()]
    given = Collection.of(others, options) if others else Collection(options)
    if (files := given.features) and unlabelled:
        raise files.not_with(unlabelled[0])
    with reserved([output], given.inputs, overwrite=True):
        names = as_class_names(classes)
        pile = map(absolute, find_unlabelled([*unlabelled])) if unlabelled else ()
        records = given.records | {path: given.records.get(path, Record()) for path in pile}
        require_few_enough(len(records), "label")
        table = AnswerTable(output, records, names, files.rows)
        if not table.records:
            raise InputError("There are no photos to label: give a folder or a CSV file of them.")
        require_room(len(table.labelled), len(table.classes))
        method = replace(given, labelled={output: table.records}).method(may_grow=True)
        known = {*names, *table.classes, *method.stored_classes}
        if unknown := options.describe.keys() - known - {each.label for each in records.values()}:
            raise InputError(
                f"--describe names {some(unknown)}, which is not a class: "
                "add it to --classes, or check its spelling."
            )
        require_distinct({*table.classes, *method.stored_classes})
        table.save()
        if table.news.text:
            say(printable(table.news.text))
        session = Session([*sources, *unlabelled], table, method, given)
        with closing(session.store), session.running():
            yield session
