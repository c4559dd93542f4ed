"""The jobs behind Finish: drawing a spot check, sorting the photos, and saving the model."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import chain, count, filterfalse
from pathlib import Path
from threading import Thread
from typing import Any

from rnnp.defaults import SURE
from rnnp.errors import InputError, some
from rnnp.images.decoding import is_clutter
from rnnp.labels.names import NONE
from rnnp.labels.sources import Records
from rnnp.photos.labelling.outlook import Outlook
from rnnp.photos.labelling.session import Session, reason_for
from rnnp.photos.labelling.spot_check import GUESSES, LABELS
from rnnp.photos.model_file import write_model
from rnnp.photos.outputs import reserved
from rnnp.photos.predict import Answer, write_answers
from rnnp.photos.review.static_page import Summary
from rnnp.photos.sort import Place, sort_into
from rnnp.photos.summary import summarise
from rnnp.util.console import printable, say

HARD_PHOTOS = "The page asks about the hardest photos, so expect more on ordinary ones."
MOVED = "Start the same command again, and it finds the photos that have moved."
TOO_FEW_CLASSES = "A model needs photos of two classes or more: label a few first."
PHOTOS_PER_FIT = 20_000  # A whole pile is judged in parts of this size, which bounds the memory.


class Finisher:
    """Runs one job at a time in the background. Hold the session's lock to start one."""

    def __init__(self, session: Session) -> None:
        self._session, self._table, self._store = session, session.table, session.store
        self.running = ""  # The kind of the job that is running, if any.
        self.results: dict[str, dict[str, Any]] = {}  # The last result of each kind of job.

    def outputs(self) -> dict[str, str]:
        """Suggest unused names near the table, for the model and for the folders or guesses."""
        table = self._table.path.resolve()
        folder = next(filterfalse(self._is_in_a_source, table.parents), table.parent)
        sort = folder / ("guesses.csv" if self._store.files else "sorted")
        return {"fit": _unused(table.with_suffix(".safetensors")), "sort": _unused(sort)}

    def require_idle(self) -> None:
        if self.running:
            raise InputError("The last job is still running: wait for it.")

    def draw(self, size: int, labels: bool = False) -> None:
        """Start a spot check of the guesses that Sort would take, or of the unchecked `labels`."""
        subject = LABELS if labels else GUESSES

        def work(records: Records) -> Summary:
            if labels:
                paths = (self._store.paths[n] for n in self._store.readable(records))
                claims = {p: r.label for p in paths if (r := records[p]).label and not r.checked}
            else:
                claims = {path: each.labels[0] for path, each in self._guesses(records).items()}
            if not claims:
                raise InputError(f"There are no {subject} left to check.")
            with self._session.changing():
                self._table.draw(subject, claims, size)
                self._session.skipped.clear()
            self._session.wait_for_the_model()  # The last fit may not have seen the sample.
            return Summary()

        if self._table.spot_check:
            raise InputError("A spot check is under way: end it before you draw another sample.")
        if size < 1:
            raise InputError("A sample needs a size of 1 or more.")
        self._start("draw", self._table.path, work)

    def fit(self, output: str) -> None:
        """Do what `rnnp fit` does. A model that would lack one of the page's classes is refused."""
        session, given, file = self._session, self._session.given, _new_file(output)

        def work(records: Records) -> Summary:
            classes = session.classes
            known = {*session.method.stored_classes, *(each.label for each in records.values())}
            _require_examples(classes, known)
            if len(classes) < 2:
                raise InputError(TOO_FEW_CLASSES)
            words = {key: text for key, text in given.options.describe.items() if key in classes}
            options, labelled = replace(given.options, describe=words), {self._table.path: records}
            with reserved([file], {}, overwrite=False):
                audit = replace(given, options=options, labelled=labelled).audit()
                _require_examples(classes, {*audit.classifier.classes_})
                write_model(file, audit.parts)
            say(printable(f"Model: {file}"))
            summary = summarise(audit)
            if self._table.answered and summary.sentences:
                return replace(summary, sentences=[*summary.sentences, HARD_PHOTOS])
            return summary

        self._start("fit", file, work)

    def sort(self, output: str, link: bool = False, set_apart: bool = True) -> None:
        """Sort every photo by its label, or else by the guess that the page shows."""
        if self._store.files:
            return self._write_guesses(_new_file(output))
        folder = _as_path(output)

        def work(records: Records) -> Summary:
            places = {path: Place(record.label) for path, record in records.items()}
            for path, each in self._judged(records).items():
                places[path] = Place(each.labels[0], set_apart and not each.sure)
            done = sort_into(folder, places, link=link)
            say(printable(f"{'Linked' if link else 'Copied'} into {folder}"))
            rows = [[name, f"{size:,}"] for name, size in sorted(done.sizes.items())]
            warnings = [f"Left out {file.path} ({file.reason})" for file in done.skipped[:10]]
            return Summary([], warnings, ["folder", "photos"], rows)

        if self._is_in_a_source(folder.resolve()):
            raise InputError(
                f"{folder} lies among the photos, where its copies would be read as more of them: "
                "choose a folder elsewhere."
            )
        if folder.is_dir() and not all(is_clutter(path.name) for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty: choose a new or an empty folder.")
        return self._start("sort", folder, work)

    def _write_guesses(self, file: Path) -> None:
        """Write the guesses as `rnnp predict` does, since a feature file has nothing to sort."""

        def work(records: Records) -> Summary:
            answers, rows = self._guesses(records).items(), self._store.files.rows
            with reserved([file], {}, overwrite=False):
                write_answers(file, (replace(each, row=rows[path]) for path, each in answers), 1)
            return Summary()

        self._start("sort", file, work)

    def _guesses(self, records: Records) -> dict[Path, Answer]:
        return self._judged({path: each for path, each in records.items() if each.is_unlabelled})

    def _judged(self, records: Records) -> dict[Path, Answer]:
        """Judge each readable photo that nobody has decided on. Frozen guesses stay."""
        fit, outlook = self._session.fitter(), self._session.outlook
        if problem := self._session.problems.get("learning"):
            raise InputError(problem)
        photos = self._store.readable(p for p, each in records.items() if not each.is_decided)
        paths, frozen = self._store.paths, self._table.frozen_guess

        def judged_by(outlook: Outlook, part: list[int]) -> dict[int, Answer]:
            return {n: _answer(outlook, n, paths[n], frozen(paths[n])) for n in part}

        judged = judged_by(outlook, [n for n in photos if n in outlook.rows]) if outlook else {}
        # The page has seen only a sample of a large pile, so the model is fitted again to the rest.
        rest = [n for n in photos if n not in judged and records[paths[n]].is_unlabelled]
        for start in range(0, len(rest), PHOTOS_PER_FIT):
            judged |= judged_by(fit(part := rest[start : start + PHOTOS_PER_FIT]), part)
        return {paths[n]: judged[n] for n in photos if n in judged}

    def _is_in_a_source(self, path: Path) -> bool:
        return any(path.is_relative_to(source.resolve()) for source in self._session.sources)

    def _start(self, kind: str, output: Path, work: Callable[[Records], Summary]) -> None:
        self.require_idle()
        self.running = kind
        self.results.pop(kind, None)
        Thread(target=self._run, args=(output, work), daemon=True).start()

    def _run(self, output: Path, work: Callable[[Records], Summary]) -> None:
        """Wait for the photos and the model, and do the work on the photos that are still there."""
        self._store.finished.wait()
        self._session.follow_edits()
        self._session.wait_for_the_model()
        with self._session.lock:
            result = {"output": str(output), "step": self._table.step, "problem": ""}
            records = self._table.records
            gone = [path for path in self._table.lines if path not in records]
        try:
            gone += filter(self._store.has_changed, records)
            why = {path: "replaced" if path.exists() else "not there" for path in gone}
            summary = work({path: each for path, each in records.items() if path not in why})
            files = some([f"{path} ({reason})" for path, reason in why.items()])
            warnings = [*summary.warnings, *([f"Left out {files}. {MOVED}"] if gone else [])]
            result |= asdict(summary) | {"warnings": warnings}
        except Exception as error:
            result["problem"] = reason_for(error)
        with self._session.lock:
            self.results[self.running], self.running = result, ""


def _answer(outlook: Outlook, photo: int, path: Path, frozen: str) -> Answer:
    """Answer for an undecided photo with its own label, or else with a guess."""
    advice, row, chances = outlook.advice, outlook.rows[photo], outlook.chances(photo)
    if not (frozen or advice.examples.is_unlabelled[row]):
        label, is_sure = advice.examples.labels[row], not advice.is_flagged[row]
    elif label := frozen or outlook.guess(photo):
        is_sure = label != NONE and chances.get(label, 0) >= SURE
    else:
        raise InputError(TOO_FEW_CLASSES)
    familiarity = 1 - chances.get(NONE, 0)
    return Answer(path, (label,), (chances.get(label, 0),), familiarity=familiarity, sure=is_sure)


def _as_path(typed: str) -> Path:
    if not typed.strip() or "\0" in typed:
        raise InputError("Type where it should go.")
    return Path(os.path.expanduser(typed.strip())).absolute()  # noqa: PTH111 (it never raises)


def _new_file(typed: str) -> Path:
    if os.path.lexists(path := _as_path(typed)):
        raise InputError(f"{path} exists: choose another name.")
    return path


def _unused(path: Path) -> str:
    """Return the path, or if it exists, the first free one with -2, -3 and so on in its name."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return str(next(filterfalse(os.path.lexists, chain([path], numbered))))


def _require_examples(classes: list[str], known: set[str]) -> None:
    if lacking := [name for name in classes if name not in known]:
        raise InputError(
            f"The model would lack {some(lacking)}, of which no labelled photo can be read: "
            "label one, bring back any that have moved, or remove or merge the class in its grid."
        )
