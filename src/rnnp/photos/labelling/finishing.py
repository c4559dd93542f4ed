"""The jobs behind Finish: drawing a spot check, sorting the photos, and saving the model."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

from rnnp.defaults import SURE
from rnnp.errors import InputError, some
from rnnp.images.decoding import is_clutter
from rnnp.labels.names import NONE
from rnnp.labels.sources import Records
from rnnp.photos.collection import Collection
from rnnp.photos.labelling.outlook import SAMPLE, Outlook
from rnnp.photos.labelling.session import Session, failure_of
from rnnp.photos.labelling.spot_check import LABELS
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import reserved
from rnnp.photos.predict import Answer, write_answers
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
        """Where the model and the folders or guesses could go: near the table, and over nothing."""
        table, has_rows = self._session.table.path.resolve(), bool(self._session.store.files)
        folder = next(
            (each for each in table.parents if not self._is_in_a_source(each)), table.parent
        )

        def free(path: Path, stem: str, suffix: str = "") -> str:
            paths = (path / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
            return str(next(each for each in paths if not os.path.lexists(each)))

        return {
            "fit": free(table.parent, table.stem, ".safetensors"),
            "sort": free(folder, "guesses", ".csv") if has_rows else free(folder, "sorted"),
        }

    def require_idle(self) -> None:
        if self.running:
            raise InputError("The last job is still running: wait for it.")

    def draw(self, subject: str, size: int) -> None:
        """Start a spot check of the unchecked labels, or of the guesses that Sort would take."""
        session = self._session

        def work(records: Records) -> Summary:
            if subject == LABELS:
                paths = (session.store.paths[n] for n in session.store.readable(records))
                claims = {p: r.label for p in paths if (r := records[p]).label and not r.checked}
            else:
                claims = {path: each.labels[0] for path, each in self._guesses(records).items()}
            if not claims:
                raise InputError(f"There are no {subject} left to check.")
            with session.changing():
                session.table.draw(subject, claims, size)
                session.skipped.clear()
            session.wait_for_the_model()  # Of a large pile, it has yet to look at the sample.
            return Summary()

        if session.table.spot_check:
            raise InputError("A spot check is under way: end it before you draw another sample.")
        if size < 1:
            raise InputError("A sample needs a size of 1 or more.")
        self._start("draw", session.table.path, work)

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

        _require_new(output)
        self._start("fit", output, work)

    def sort(self, output: Path, *, link: bool, set_apart: bool) -> None:
        """Sort every photo by its label, or else by the guess that the page shows."""

        def work(records: Records) -> Summary:
            places = {path: Place(record.label) for path, record in records.items()}
            for path, each in self._judged(records).items():
                places[path] = Place(each.labels[0], set_apart and not each.sure)
            done = sort_into(output, places, link=link)
            say(printable(f"{'Linked' if link else 'Copied'} into {output}"))
            rows = [[name, f"{size:,}"] for name, size in sorted(done.sizes.items())]
            warnings = [f"Left out {file.path} ({file.reason})" for file in done.skipped[:10]]
            return Summary([], warnings, ["folder", "photos"], rows)

        if self._session.store.files:
            return self._write_guesses(output)
        if self._is_in_a_source(output.resolve()):
            raise InputError(
                f"{output} lies among the photos, where its copies would be read as more of them: "
                "choose a folder elsewhere."
            )
        if output.is_dir() and not all(is_clutter(path.name) for path in output.iterdir()):
            raise InputError(f"{output} is not empty: choose a new or an empty folder.")
        return self._start("sort", output, work)

    def _write_guesses(self, output: Path) -> None:
        """Write the guesses as `rnnp predict` does, for rows, which have no files to sort."""
        rows = self._session.store.files.rows

        def work(records: Records) -> Summary:
            answers = self._guesses(records).items()
            with reserved([output], {}, overwrite=False):
                write_answers(output, (replace(each, row=rows[path]) for path, each in answers), 1)
            return Summary()

        _require_new(output)
        self._start("sort", output, work)

    def _guesses(self, records: Records) -> dict[Path, Answer]:
        return self._judged({path: each for path, each in records.items() if each.is_unlabelled})

    def _judged(self, records: Records) -> dict[Path, Answer]:
        """Judge each readable photo that nobody has decided on. Frozen guesses stay."""
        session = self._session
        store, look, outlook = session.store, session.looker(), session.outlook
        if problem := session.problems.get("learning"):
            raise InputError(problem)
        photos = store.readable(path for path, each in records.items() if not each.is_decided)
        paths, frozen = store.paths, session.table.frozen_guess

        def judged_by(outlook: Outlook, part: list[int]) -> dict[int, Answer]:
            return {n: _answer(outlook, n, paths[n], frozen(paths[n])) for n in part}

        judged = judged_by(outlook, [n for n in photos if n in outlook.rows]) if outlook else {}
        # The page has looked at only a sample of a large pile. The rest is judged in the same way.
        rest = [n for n in photos if n not in judged and records[paths[n]].is_unlabelled]
        for start in range(0, len(rest), SAMPLE):
            judged |= judged_by(look(part := rest[start : start + SAMPLE]), part)
        return {paths[n]: judged[n] for n in photos if n in judged}

    def _is_in_a_source(self, path: Path) -> bool:
        return any(path.is_relative_to(source.resolve()) for source in self._session.sources)

    def _start(self, kind: str, output: Path, work: Callable[[Records], Summary]) -> None:
        session = self._session
        result: dict[str, Any] = {"output": str(output), "step": session.table.step}

        def work_once_caught_up() -> None:
            session.store.finished.wait()
            session.follow_edits()
            session.wait_for_the_model()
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
            self.require_idle()
            self.running = kind
            self.results.pop(kind, None)
            self._session.touch()
        Thread(target=run, daemon=True).start()


def _answer(outlook: Outlook, photo: int, path: Path, frozen: str) -> Answer:
    """What the page makes of an undecided photo: its own label, or else a guess."""
    advice, row, chances = outlook.advice, outlook.rows[photo], outlook.chances(photo)
    if not (frozen or advice.examples.is_unlabelled[row]):
        label, is_sure = advice.examples.labels[row], not advice.is_flagged[row]
    elif label := frozen or outlook.guess(photo):
        is_sure = label != NONE and chances.get(label, 0) >= SURE
    else:
        raise InputError(TOO_FEW_CLASSES)
    familiarity = 1 - chances.get(NONE, 0)
    return Answer(path, (label,), (chances.get(label, 0),), familiarity=familiarity, sure=is_sure)


def _require_new(output: Path) -> None:
    if os.path.lexists(output):
        raise InputError(f"{output} exists: choose another name.")


def _require_examples(classes: list[str], known: set[str]) -> None:
    if lacking := [name for name in classes if name not in known]:
        raise InputError(
            f"The model would lack {some(lacking)}, of which no labelled photo can be read: "
            "label one, bring back any that have moved, or remove or merge the class in its grid."
        )
