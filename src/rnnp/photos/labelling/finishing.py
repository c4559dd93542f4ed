"""The page's last two buttons, which do what `rnnp fit` and `rnnp sort` do."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import compress, count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from rnnp.defaults import SURE
from rnnp.errors import InputError
from rnnp.images.decoding import is_clutter
from rnnp.labels.sources import Records
from rnnp.labels.table import write_table
from rnnp.photos.collection import Collection
from rnnp.photos.findings import Audit
from rnnp.photos.labelling.session import Session, failure_of
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import reserved
from rnnp.photos.predict import predict_photos, write_answers
from rnnp.photos.review.static_page import Summary
from rnnp.photos.sort import sort_photos
from rnnp.photos.summary import summarise
from rnnp.util.console import printable, say

HARD_PHOTOS = "The page asks about the hardest photos, so expect more on ordinary ones."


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
        def work() -> Summary:
            with reserved([output], {}, overwrite=False):
                audit = self._audit(self._session.records_on_disk())
                PhotoModel.of(audit).write(output)
            say(printable(f"Model: {output}"))
            summary = summarise(audit)
            if self._session.table.answered and summary.sentences:
                return replace(summary, sentences=[*summary.sentences, HARD_PHOTOS])
            return summary

        if os.path.lexists(output):
            raise InputError(f"{output} exists: choose another name.")
        self._start("fit", output, work)

    def sort(self, output: Path, *, link: bool, set_apart: bool) -> None:
        """Sort every photo by its label, or else by the fitted model's guess."""

        def work() -> Summary:
            self._session.store.finished.wait()
            records = self._session.records_on_disk()
            with TemporaryDirectory() as folder:
                tables = self._tables_to_sort(records, Path(folder), set_apart)
                done = sort_photos(tables, output, link=link, min_confidence=SURE * set_apart)
            say(printable(f"{'Linked' if link else 'Copied'} into {output}"))
            rows = [[name, f"{size:,}"] for name, size in sorted(done.sizes.items())]
            warnings = [f"Left out {file.path} ({file.reason})" for file in done.skipped[:10]]
            return Summary([], warnings, ["folder", "photos"], rows)

        if self._is_in_a_source(output.resolve()):
            raise InputError(
                f"{output} lies among the photos, where its copies would be read as more of them: "
                "choose a folder elsewhere."
            )
        if output.is_dir() and not all(is_clutter(path.name) for path in output.iterdir()):
            raise InputError(f"{output} is not empty: choose a new or an empty folder.")
        self._start("sort", output, work)

    def _tables_to_sort(self, records: Records, folder: Path, set_apart: bool) -> list[Path]:
        """Write what `predict` says of the pile, and what `audit` says of the labels."""
        guesses, labels = folder / "guesses.csv", folder / "labels.csv"
        store = self._session.store
        unreadable = {*compress(store.paths[: store.tried], ~store.is_ready)}
        unreadable |= {path for path in records if not os.path.isfile(path)}  # noqa: PTH113
        pile = [p for p, each in records.items() if each.is_unlabelled and p not in unreadable]
        # Photos that all have an answer need no model, and so need not have two classes.
        needs_model = pile or len(self._classes_with_photos(records)) > 1
        audit = self._audit(records) if needs_model else None
        flagged = {example.path for example in audit.flagged} if audit and set_apart else set()
        rows = (
            (str(path), record.label, record.is_decided, path in flagged)
            for path, record in records.items()
            if not record.is_unlabelled or path in unreadable
        )
        write_table(labels, ("path", "label", "checked", "flagged"), rows)
        if not (audit and pile):
            return [labels]
        device = self._session.options.device
        write_answers(guesses, predict_photos(PhotoModel.of(audit), pile, device=device), 1)
        return [guesses, labels]

    def _classes_with_photos(self, records: Records) -> set[str]:
        labels = {record.label for record in records.values() if record.has_class}
        return labels | {*self._session.method.stored_classes}

    def _audit(self, records: Records) -> Audit:
        method, known = self._session.method, self._classes_with_photos(records)
        if len(known) < 2:
            raise InputError("A model needs photos of two classes or more: label a few first.")
        given = self._session.options
        words = {name: text for name, text in given.describe.items() if name in known}
        models = [model.path for model in method.models if model.path]
        collection = Collection({self._session.table.path: records}, models)
        return collection.embed(
            given.backbone, given.tester, given.image_size, given.device, words
        ).audit()

    def _is_in_a_source(self, path: Path) -> bool:
        return any(path.is_relative_to(source.resolve()) for source in self._session.sources)

    def _start(self, kind: str, output: Path, work: Callable[[], Summary]) -> None:
        def run() -> None:
            result: dict[str, Any] = {"output": str(output)}
            result["problem"] = failure_of(lambda: result.update(asdict(work())))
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
