"""One sitting: the table, and two threads that read the photos and keep the model up to date."""

import random
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from threading import Event, RLock, Thread

from rnnp.errors import InputError, describe, some
from rnnp.labels.names import require_distinct
from rnnp.photos.collection import Collection, Method
from rnnp.photos.embedding.feature_rows import FeatureFiles
from rnnp.photos.labelling.classes import as_class_name, require_room
from rnnp.photos.labelling.inputs import Options, choose_method, gather
from rnnp.photos.labelling.outlook import Outlook
from rnnp.photos.labelling.store import PhotoStore
from rnnp.photos.labelling.table import AnswerTable
from rnnp.photos.labelling.table_file import Line
from rnnp.photos.outputs import reserved
from rnnp.util.console import printable, say

FIRST_READ = 24  # The first question is chosen among so many photos.
GROWTH = 1.25  # While photos are read, the model is refitted each time that they grow by this.


class Session:
    """Hold `lock` to read or change it. Photos are named by their numbers in the store."""

    def __init__(
        self,
        sources: Sequence[Path],
        table: AnswerTable,
        method: Method,
        options: Options,
        files: FeatureFiles,
    ) -> None:
        self.sources, self.table, self.method, self.options = sources, table, method, options
        photos = table.records
        listed = [path for path in table.lines if path in photos]
        pile = [path for path in photos if path not in table.lines]
        random.Random(0).shuffle(pile)  # So that those read first are a fair sample.
        self.store = PhotoStore([*listed, *pile], files, method.encoder, options.device)
        self.lock = RLock()
        self.outlook: Outlook | None = None
        self.problems: dict[str, str] = {}  # Why each kind of work has failed, if it has.
        self.skipped: dict[int, None] = {}  # In the order in which they come back.
        self.version = 0  # It grows whenever the page has something new to show.
        self._changes = self._changes_learned = self._recognised = 0
        self._first_labels = [photos[path].label for path in listed]
        self._next_fit_at = FIRST_READ
        self._is_outdated, self._stop = Event(), Event()

    @property
    def classes(self) -> list[str]:
        return [*dict.fromkeys([*self.method.stored_classes, *self.table.classes])]

    @property
    def is_learning(self) -> bool:
        """Whether the model has yet to catch up with an answer, or with the last photos."""
        is_last_step = self.store.is_whole and not self.store.finished.is_set()
        return is_last_step or self._changes != self._changes_learned

    def line(self, photo: int) -> Line:
        return self.table.lines.get(self.store.paths[photo], Line())

    def is_decided(self, photo: int) -> bool:
        return self.line(photo).record.is_decided

    @property
    def sample_left(self) -> list[int]:
        """The photos of the spot check's sample that have no answer yet, one of any copies."""
        copies = (filterfalse(self.is_decided, self.store.readable(p)) for p in self.table.sample)
        return [photo for each in copies for photo in islice(each, 1)]

    def answer(
        self, seen: dict[int, int | None], label: str | None, is_new: bool = False
    ) -> list[int]:
        """Give photos a label, or drop them for None. It is on disk when this returns.

        `seen` has each photo's step, as the page showed it, or None. A photo that has had another
        answer since, from another tab or in the table, keeps that answer and is returned.
        """
        with self.changing():
            if is_new and label is not None:
                label = as_class_name(label, self.classes)
            answered, kept = [], []
            for photo, step in seen.items():
                record, _, latest = self.line(photo)
                if step is not None and latest not in (0, step) and (record.label or None) != label:
                    kept.append(photo)
                else:
                    answered.append(self.store.paths[photo])
            if answered:
                self.table.answer(answered, label, is_new or label in self.method.stored_classes)
            return kept

    def skip(self, photo: int) -> None:
        with self.lock:
            self.skipped.pop(photo, None)
            self.skipped[photo] = None
            self.version += 1

    def add_classes(self, names: Sequence[str]) -> None:
        with self.changing():
            self.table.add_classes([as_class_name(name, self.classes) for name in names])

    def rename(self, old: str, new: str) -> None:
        if old in self.method.stored_classes:
            raise InputError(
                f"The class {old} comes from a fitted model, which this page can't change: "
                "give the model's photos in its place."
            )
        with self.changing():
            self.table.rename(old, new and as_class_name(new, {*self.classes} - {old}))

    def follow_edits(self) -> None:
        """Catch up with the table on disk. If it can't be used, the page says why."""
        self._attempt("table", self._catch_up)

    def looker(self) -> Callable[..., Outlook]:
        """A function that fits the model to the answers of this moment. It needs no lock."""
        stored = [m.examples.where(~m.examples.is_unlabelled) for m in self.method.models]
        with self.lock:
            table, classes = copy(self.table), self.classes
            wanted = [*self.sample_left, *(self.outlook.queue if self.outlook else [])]
        return lambda only=None: Outlook.of(
            self.store, table, classes, self.method.classifier(classes), stored, wanted, only
        )

    def wait_for_the_model(self) -> None:
        while self.is_learning:
            time.sleep(0.005)

    def touch(self) -> None:
        """Tell the page that there is something new to show."""
        with self.lock:
            self.version += 1

    @contextmanager
    def running(self) -> Iterator[None]:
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
        """Change the table within this, so that no edit is overwritten and the model learns."""
        with self.lock:
            self._catch_up()
            yield
            self._note_a_change()

    def _note_a_change(self) -> None:
        self._changes += 1
        self.version += 1
        self._is_outdated.set()

    def _catch_up(self) -> None:
        """Take in any edit to the table, and then what the latest photos turned out to hold."""
        with self.lock:
            step, contents = self.table.step, self.store.contents[self._recognised :]
            was_saved = self.table.follow_edits()
            self.table.recognise(dict(contents))
            self._recognised += len(contents)
            if was_saved or step != self.table.step:
                self._note_a_change()

    def _read(self) -> None:
        def on_progress() -> None:
            tried, labelled = self.store.tried, len(self._first_labels)
            if self.store.is_whole:
                return
            if tried == labelled >= FIRST_READ or tried >= self._next_fit_at:
                self._next_fit_at = int(GROWTH * tried)
                self._is_outdated.set()
            self.touch()

        self._attempt(
            "reading", lambda: self.store.read(self._first_labels, on_progress, self._stop)
        )
        with self.lock:
            self.store.finished.set()
            self._note_a_change()

    def _keep_learning(self) -> None:
        while self._is_outdated.wait():
            self._is_outdated.clear()
            if self._stop.is_set():  # Only after the clearing, which may swallow the call to stop.
                return
            with self.lock:
                self.follow_edits()
                changes, look = self._changes, self.looker()
            self._attempt("learning", partial(self._learn, look))
            with self.lock:
                self._changes_learned = changes
                self.version += 1

    def _learn(self, look: Callable[[], Outlook]) -> None:
        outlook = look()
        with self.lock:
            self.outlook = outlook

    def _attempt(self, name: str, work: Callable[[], None]) -> None:
        """Show a failure on the page. Answers are still saved, and the next fit may succeed."""
        problem = failure_of(work)
        with self.lock:
            is_news = problem != self.problems.get(name, "")
            self.problems[name] = problem
            self.version += is_news
        if is_news and problem:
            say(f"Error: {problem}")


def failure_of(work: Callable[[], object]) -> str:
    """Do some work in the background, and return the message of its failure, if any."""
    try:
        work()
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            traceback.print_exc()
        return describe(error)
    return ""


@contextmanager
def open_session(
    sources: Sequence[Path],
    output: Path,
    classes: Sequence[str] = (),
    unlabelled: Sequence[Path] = (),
    options: Options = Options(),  # noqa: B008 (it is frozen)
) -> Iterator[Session]:
    """Read the sources and the table, and start work. No other command may write the table.

    The photos in `unlabelled` have no label, whatever folders they lie in.
    """
    others = [source for source in sources if source.resolve() != output.resolve()]
    collection = Collection.of(others, options.layout) if others else Collection({}, [])
    if (files := collection.features) and unlabelled:
        raise files.not_with(unlabelled[0])
    with reserved([output], collection.inputs(options.backbone), overwrite=True):
        names: list[str] = []
        for name in classes:
            names.append(as_class_name(name, names))
        records = gather(collection, unlabelled)
        table = AnswerTable(output, records, names, files.rows)
        if not table.records:
            raise InputError("There are no photos to label: give a folder or a CSV file of them.")
        labels = sum(bool(line.record.label) for line in table.lines.values())
        require_room(labels, len(table.classes))
        method = choose_method(
            Collection({output: table.records}, collection.model_files, files), options
        )
        known = {*names, *table.classes, *method.stored_classes}
        known |= {record.label for record in records.values()}
        if unknown := options.describe.keys() - known:
            raise InputError(
                f"--describe names {some(unknown)}, which is not a class: "
                "add it to --classes, or check its spelling."
            )
        require_distinct({*table.classes, *method.stored_classes})
        table.save()
        if table.news.text:
            say(printable(table.news.text))
        session = Session([*sources, *unlabelled], table, method, options, files)
        with closing(session.store), session.running():
            yield session
