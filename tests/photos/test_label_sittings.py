"""Whole sittings, driven at random, against a plain model of what the answers should be."""

import random
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest

from live_support import TABLE, save_as_a_spreadsheet
from photo_support import read_rows
from rnnp.errors import InputError
from rnnp.labels.names import NONE
from rnnp.labels.sources import read_source
from rnnp.photos.labelling.table import AnswerTable

FOLDERS = "", "oak", "elm"  # A file's text stands in for its pixels.
NAMES = "oak", "elm", "ash", "fir", "yew"


@dataclass
class Model:
    answers: dict = field(default_factory=dict)  # By content. "" is a dropped photo.
    folders: dict = field(default_factory=lambda: {name: name for name in FOLDERS})


class Sitting:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.model, self.earlier, self.copy = Model(), [], None
        for folder in FOLDERS:
            Path("photos", folder).mkdir()
            Path("photos", folder, "stays.png").write_text(f"stays in {folder}")
            for _ in range(2):
                self.new_file(folder).write_text(f"photo {next(self.numbers)}")
        self.restart()

    def new_file(self, folder=None):
        folder = self.random.choice(FOLDERS) if folder is None else folder
        return Path("photos", folder, f"{next(self.numbers)}.png").resolve()

    def files(self):
        return {path.resolve(): path.read_text() for path in sorted(Path().rglob("*.png"))}

    def any_file(self):
        return self.random.choice([path for path in self.files() if path.stem != "stays"])

    def remember(self):
        self.earlier.append(deepcopy(self.model))

    def restart(self):
        self.table = AnswerTable(TABLE, read_source(Path("photos")))
        self.table.save()
        self.table.recognise(self.files())

    def answer(self):
        photos = {self.any_file() for _ in range(self.random.choice([1, 1, 3]))}
        label = self.random.choice([*self.table.classes, NONE, None])
        self.table.answer(sorted(photos), label)
        self.remember()
        self.model.answers |= {path.read_text(): label or "" for path in photos}

    def rename(self):
        old = self.random.choice(self.table.classes)
        new = self.random.choice([old.swapcase(), *NAMES])
        if new != old.swapcase() and new.upper() in self.table.classes:
            new = new.upper()
        if new != old:
            self.table.rename(old, new)
            self.remember()
            for labels in self.model.answers, self.model.folders:
                labels.update({key: new for key, label in labels.items() if label == old})

    def undo(self):
        if self.earlier:
            self.table.undo()
            self.model = self.earlier.pop()
        else:
            with pytest.raises(InputError, match="nothing to undo"):
                self.table.undo()

    def move(self):
        self.any_file().rename(self.new_file())
        self.restart()

    def duplicate(self):
        self.new_file().write_text(self.any_file().read_text())
        self.restart()

    def replace(self):
        """Save a new photo under an old one's name. The old one may live on elsewhere."""
        path = self.any_file()
        if self.random.random() < 0.5:
            path.rename(self.new_file())
        path.write_text(f"photo {next(self.numbers)}")
        self.copy = None
        self.restart()

    def open_a_spreadsheet(self):
        self.copy = read_rows(TABLE)

    def save_the_spreadsheet(self):
        """Save the copy, however old it is, with perhaps one more label changed in it."""
        if not self.copy:
            return
        row, label = self.random.choice(self.copy), self.random.choice(self.table.classes)
        path = Path(row["path"])
        if path.exists() and label not in (row["label"], self.expected()[path.resolve()][0]):
            row |= {"label": label, "checked": "TRUE"}
            self.remember()
            self.model.answers[path.read_text()] = label
        save_as_a_spreadsheet(self.copy)
        self.random.choice([self.table.follow_edits, self.restart])()

    def empty_the_table(self):
        self.random.choice([TABLE.unlink, lambda: TABLE.write_text("")])()
        self.random.choice([self.table.follow_edits, self.restart])()

    def expected(self):
        """By file, its label and whether a person gave it."""
        answers, folders = self.model.answers, self.model.folders
        return {
            path: (answers.get(text, folders.get(path.parent.name, "")), text in answers)
            for path, text in self.files().items()
        }


@pytest.mark.parametrize("seed", range(6))
def test_every_answer_stays_with_its_photo(here, seed):
    sitting = Sitting(seed)
    moves = ["answer"] * 4 + ["undo", "save_the_spreadsheet"] * 2
    moves += [
        "rename",
        "restart",
        "move",
        "duplicate",
        "replace",
        "open_a_spreadsheet",
        "empty_the_table",
    ]
    for move in sitting.random.choices(moves, k=50):
        history = TABLE.with_suffix(".history.jsonl").read_bytes()
        getattr(sitting, move)()
        assert TABLE.with_suffix(".history.jsonl").read_bytes().startswith(history)
        expected, records = sitting.expected(), sitting.table.records
        assert {p: (each.label, each.is_decided) for p, each in records.items()} == expected, move
        rows = {Path(row["path"]).resolve(): row for row in read_rows(TABLE)}
        written = {p: (row["label"], row["checked"] == "True") for p, row in rows.items()}
        assert {path: written.get(path, ("", False)) for path in expected} == expected, move
