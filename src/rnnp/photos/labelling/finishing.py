"""The page's last two buttons: sorting the photos as the page has them, and saving the model."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

from rnnp.defaults import SURE
from rnnp.errors import InputError, some
from rnnp.images.decoding import is_clutter
from rnnp.labels.sources import Records
from rnnp.photos.collection import Collection
from rnnp.photos.labelling.outlook import SAMPLE, Outlook
from rnnp.photos.labelling.session import Session, failure_of
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import reserved
from rnnp.photos.review.static_page import Summary
from rnnp.photos.sort import Place, sort_into
from rnnp.photos.summary import summarise
from rnnp.util.console import printable, say

HARD_PHOTOS = "The page asks about the hardest photos, so expect more on ordinary ones."
MOVED = "Start the same command again, and it finds the photos that have moved."
TOO_FEW_CLASSES = "A model needs photos of two classes or more: label a few first."


class Finisher:
    """Runs one job at a time in the background, and keeps each kind's last result for the page."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.running = ""
        self.results: dict[str, dict[str, Any]] = {}

    def free_names(self) -> dict[str, str]:
        """Where the model and the folders could go: near the table, and over nothing."""
        table = self._session.table.path.resolve()
        folder = next(
            (each for each in table.parents if not self._is_in_a_source(each)), table.parent
        )

        def free(path: Path, stem: str, suffix: str = "") -> str:
            paths = (path / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
            return str(next(each for each in paths if not os.path.lexists(each)))

        return {
            "fit": free(table.parent, table.stem, ".safetensors"),
            "sort": free(folder, "sorted"),
        }

    def fit(self, output: Path) -> None:
        """Do what `rnnp fit` does. A model that would lack one of the page's classes is refused."""
        session, given = self._session, self._session.options

        def work(records: Records) -> Summary:
            classes = session.classes
            known = {*session.method.stored_classes, *(each.label for each in records.values())}
            _require_examples(classes, known)
            if len(classes) < 2:
                raise InputError(TOO_FEW_CLASSES)
            words = {name: text for name, text in given.describe.items() if name in classes}
            models = [model.path for model in session.method.models if model.path]
            collection = Collection({session.table.path: records}, models, session.store.files)
            with reserved([output], {}, overwrite=False):
                audit = collection.embed(
                    given.backbone, given.tester, given.image_size, given.device, words
                ).audit()
                _require_examples(classes, {*audit.classifier.classes_})
                PhotoModel.of(audit).write(output)
            say(printable(f"Model: {output}"))
            summary = summarise(audit)
            if session.table.answered and summary.sentences:
                return replace(summary, sentences=[*summary.sentences, HARD_PHOTOS])
            return summary

        if os.path.lexists(output):
            raise InputError(f"{output} exists: choose another name.")
        self._start("fit", output, work)

    def sort(self, output: Path, *, link: bool, set_apart: bool) -> None:
        """Sort every photo by its label, or else by the guess that the page shows."""

        def work(records: Records) -> Summary:
            places = {path: Place(record.label) for path, record in records.items()}
            for path, (label, is_doubtful) in self._judged(records).items():
                places[path] = Place(label, is_doubtful and set_apart)
            done = sort_into(output, places, link=link)
            say(printable(f"{'Linked' if link else 'Copied'} into {output}"))
            rows = [[name, f"{size:,}"] for name, size in sorted(done.sizes.items())]
            warnings = [f"Left out {file.path} ({file.reason})" for file in done.skipped[:10]]
            return Summary([], warnings, ["folder", "photos"], rows)

        if self._session.store.files:
            raise InputError("The rows of a feature file can't be sorted: save the model.")
        if self._is_in_a_source(output.resolve()):
            raise InputError(
                f"{output} lies among the photos, where its copies would be read as more of them: "
                "choose a folder elsewhere."
            )
        if output.is_dir() and not all(is_clutter(path.name) for path in output.iterdir()):
            raise InputError(f"{output} is not empty: choose a new or an empty folder.")
        self._start("sort", output, work)

    def _judged(self, records: Records) -> dict[Path, Place]:
        """The place of each readable photo that has no answer."""
        store, look, outlook = self._session.store, self._session.looker(), self._session.outlook
        if problem := self._session.problems.get("learning"):
            raise InputError(problem)
        numbers = (store.numbers.get(p) for p, each in records.items() if not each.is_decided)
        photos = [n for n in numbers if n is not None and store.is_ready[n]]
        places = {n: _place(outlook, n) for n in photos if outlook and n in outlook.rows}
        # The page has looked at only a sample of a large pile. The rest is judged in the same way.
        rest = [n for n in photos if n not in places and records[store.paths[n]].is_unlabelled]
        for start in range(0, len(rest), SAMPLE):
            outlook = look(part := rest[start : start + SAMPLE])
            places |= {photo: _place(outlook, photo) for photo in part}
        return {store.paths[photo]: place for photo, place in places.items()}

    def _is_in_a_source(self, path: Path) -> bool:
        return any(path.is_relative_to(source.resolve()) for source in self._session.sources)

    def _start(self, kind: str, output: Path, work: Callable[[Records], Summary]) -> None:
        session = self._session
        result: dict[str, Any] = {"output": str(output), "step": session.table.step}

        def work_once_caught_up() -> None:
            session.store.finished.wait()
            session.follow_edits()
            while session.is_learning:
                time.sleep(0.05)
            with session.lock:
                result["step"], records = session.table.step, session.table.records
                gone = [path for path in session.table.lines if path not in records]
            gone += filter(session.store.has_changed, records)
            for path in gone:
                records.pop(path, None)
            result.update(asdict(work(records)))
            if gone:
                why = {path: "replaced" if path.exists() else "not there" for path in gone}
                files = some([f"{path} ({reason})" for path, reason in why.items()])
                result["warnings"] = [*result["warnings"], f"Left out {files}. {MOVED}"]

        def run() -> None:
            result["problem"] = failure_of(work_once_caught_up)
            with self._session.lock:
                self.running, self.results[kind] = "", result
                self._session.touch()

        with self._session.lock:
            if self.running:
                raise InputError("The last job is still running: wait for it.")
            self.running = kind
            self.results.pop(kind, None)
            self._session.touch()
        Thread(target=run, daemon=True).start()


def _place(outlook: Outlook, photo: int) -> Place:
    advice, row = outlook.advice, outlook.rows[photo]
    if not advice.examples.is_unlabelled[row]:
        return Place(advice.examples.labels[row], bool(advice.is_flagged[row]))
    if not (guess := outlook.guess(photo)):
        raise InputError(TOO_FEW_CLASSES)
    return Place(guess, outlook.chances(photo)[guess] < SURE)


def _require_examples(classes: list[str], known: set[str]) -> None:
    if lacking := [name for name in classes if name not in known]:
        raise InputError(
            f"The model would lack {some(lacking)}, of which no labelled photo can be read: "
            "label one, bring back any that have moved, or remove or merge the class in its grid."
        )
