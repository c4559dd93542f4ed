"""Reading a feature file's labels, ids, texts and groups, spelled as they would be in a table."""

import unicodedata
from pathlib import Path

import numpy as np

from rnnp.errors import InputError
from rnnp.labels.cells import yes_or_no
from rnnp.labels.feature_file import Arrays, checked_column
from rnnp.labels.folder_names import is_unlabelled_name
from rnnp.labels.names import marks_gaps
from rnnp.labels.record import Record
from rnnp.util.console import printable, say_once

COLUMNS = "labels", "given_labels", "ids", "files", "texts", "checked", "groups"
GAPS = frozenset({"nan", "<NA>"})  # An array of strings spells a missing value in these ways.
# These strings often mean a missing value too, but either may be a class.
LIKELY_GAPS = "-1", "None"
LONGEST_TEXT = 10_000  # A spreadsheet's cell holds little more.


def read_ids(file: Path, arrays: Arrays, prefix: str) -> list[str]:
    """Return each row's id. If the file has none, an id is `prefix` and the row's number."""
    name = "ids" if "ids" in arrays else "files"
    if name not in arrays:
        return [f"{prefix}{number}" for number in range(len(arrays["features"]))]
    return _words(file, arrays, name, "id")


def read_texts(file: Path, arrays: Arrays) -> list[str]:
    return [text[:LONGEST_TEXT] for text in _words(file, arrays, "texts", "text")]


def read_groups(file: Path, arrays: Arrays) -> list[str]:
    """Return each row's group, or an empty string if it has none."""
    gaps = {*GAPS, *LIKELY_GAPS}
    return ["" if word in gaps else word for word in _words(file, arrays, "groups", "group")]


def read_records(file: Path, arrays: Arrays) -> list[Record]:
    """Return each row's record. As in a table, a checked row with no label is dropped."""
    name = "given_labels" if "given_labels" in arrays else "labels"
    if name != "labels" and "labels" in arrays:
        say_once(printable(f"{file} has given_labels, which are read in place of its labels."))
    labels, marks = _words(file, arrays, name, "class"), _words(file, arrays, "checked", "mark")
    gaps = _gaps_among({*labels}, are_numbers=name in arrays and arrays[name].dtype.kind in "if")

    def record(word: str, mark: str) -> Record:
        if (checked := yes_or_no(mark)) is None:
            raise InputError(f"`checked` in {file} holds {mark!r}: save True or False.")
        if {"\n", "\0"} & {*word}:
            raise InputError(f"`{name}` in {file} holds {word[:40]!r}: give one-line labels.")
        if not word.strip() or word in gaps or is_unlabelled_name(word):
            return Record(dropped=checked)
        return Record(unicodedata.normalize("NFC", word), checked=checked)

    pairs = [*zip(labels, marks, strict=True)]
    kinds = {pair: record(*pair) for pair in dict.fromkeys(pairs)}
    return [kinds[pair] for pair in pairs]


def _gaps_among(labels: set[str], *, are_numbers: bool) -> frozenset[str]:
    """Return the words that stand for no label, and tell the user how a doubtful one was read."""
    if are_numbers and "-1" in labels and marks_gaps(labels, "save the labels as strings"):
        return GAPS | {"-1"}
    for word in filter(labels.__contains__, () if are_numbers else LIKELY_GAPS):
        say_once(f'{word} is read as a class. For a row with no label, save "" or NaN.')
    return GAPS


def _words(file: Path, arrays: Arrays, name: str, each: str) -> list[str]:
    """Spell an array's values as a table would. They are all empty if the file lacks the array."""
    if name not in arrays:
        return [""] * len(arrays["features"])
    column = checked_column(str(file), arrays, name, each)
    if column.dtype.kind == "S":
        return [word.decode(errors="backslashreplace") for word in column.tolist()]
    if column.dtype.kind == "f":  # One missing value turns a column of whole numbers into floats.
        numbers = column + 0  # This turns -0 into 0.
        return ["" if np.isnan(n) else np.format_float_positional(n, trim="-") for n in numbers]
    return [*map(str, column.tolist())]
