"""How other tools spell a label in a table's cell."""

import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath

from rnnp.errors import InputError, some
from rnnp.labels.folder_names import class_name, is_unlabelled_name
from rnnp.labels.names import FRACTION, GAP, NONE, marks_gaps, whole_number
from rnnp.spreadsheet import MISSING, as_text, from_text
from rnnp.util.console import printable, say_once

YES = frozenset({"true", "yes", "y", "x"})  # The number 1 is a yes too.
NO = frozenset({"false", "no", "n", ""})  # The number 0 is a no too.
JSON_STARTS = '{"', '[{"', '["'  # A cell that starts with one of these is Label Studio's JSON.
# This matches a column of one person's votes: ann0, Rater 2, annotator_maria or cleanlab's A0001.
ANNOTATOR = re.compile(
    r"(ann|annot|annotation|coder|judge|label?ler|reviewer|vote|voter|worker)[-_ .#]*\d+|a\d{4}"
    r"|(annotator|label?ler|rater)([-_ .#]*\d+|[-_ .].+)(?<!_id)"
)
TWO_READINGS = (
    "If the columns are classes, mark one in each row with 1, and the others with 0. If they hold "
    "votes, name them annotator_1, annotator_2 and so on. If one holds the labels, name it with "
    "--label-column."
)


def plain_label(cell: str, where: str) -> str:
    """Return the class that a cell names, or "". `where` names its row, for a message."""
    if cell.startswith(JSON_STARTS):
        cell = _from_label_studio(cell, where)
    # macOS and a keyboard spell the same accented letter with different code points.
    return unicodedata.normalize("NFC", from_text(cell)) if cell.strip() else ""


def spellings(cells: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map a column's cells to the labels that they mean: 7 for pandas' 7.0, and no label for -1.

    Both depend on the rest of the column. A class keeps its spelling if it is already `known`, or
    if any cell marks it as text with an apostrophe.
    """
    texts = {*known, *(from_text(cell) for cell in cells if cell != from_text(cell))}
    numbers = {cell: whole_number(cell) for cell in cells if cell not in texts}
    words = {number.strip() for number in numbers.values()}
    odd = {word for word in words if not re.fullmatch(rf"[-+]?\d*|{FRACTION}|{NONE}", word)}
    if 0 < 2 * len(odd) < len(words - {""}):
        say_once(printable(f"Most labels are numbers, but these are classes too: {some(odd)}."))
    # Beside classes such as 1.1 or 1.10, the name 1.0 is meant as it is spelled, and is not 1.
    meant = {} if any(re.fullmatch(FRACTION, word) for word in words) else numbers
    if str(GAP) in words - texts and marks_gaps(words | texts, "write '-1"):
        return meant | {cell: "" for cell, number in numbers.items() if number.strip() == str(GAP)}
    return meant


def label_in(cell: str, path: str, line: str) -> str:
    """Return a label's cell, or "" for a missing value such as R's NA, and tell the user of that.

    The same word is a class if the raw `line` has it in quotes, which is how R tells the two apart,
    or if the photo lies in a folder of that name. A folder's name is marked as text.
    """
    word = cell.strip()
    looks_missing = word in MISSING or is_unlabelled_name(word)
    if looks_missing and word not in map(class_name, PureWindowsPath(path).parts[:-1]):
        if f'"{word}"' not in line:
            say_once(f'{word} is read as no label. If it is a class, write it in quotes: "{word}".')
            return ""
        say_once(f'"{word}" is read as a class. For a photo with no label, leave the cell empty.')
    is_folder = cell in path and cell != as_text(cell) and cell in PureWindowsPath(path).parts[:-1]
    return as_text(cell) if is_folder else cell


def one_hot_label(marks: Mapping[str, str], where: str) -> str:
    """Return the class whose column holds 1, in a table that has a column for each class."""
    answers = {name: yes_or_no(mark) for name, mark in marks.items()}
    for name, mark in marks.items():
        if answers[name] is None:
            raise InputError(
                f"{where} has {mark!r} under {name}, and no column is named label. {TWO_READINGS}"
            )
    chosen = [name for name, is_yes in answers.items() if is_yes]
    if len(chosen) > 1:
        raise InputError(
            f"{where} has several labels ({chosen[0]} and {chosen[1]}), or votes. {TWO_READINGS}"
        )
    # A row with both zeros and gaps looks like votes, where 0 is a class and a gap is no vote.
    gaps = [name for name, mark in marks.items() if mark.strip() in ("", *MISSING)]
    if 0 < len(gaps) < len(marks) - len(chosen):
        raise InputError(f"{where} has a 0, but nothing under {gaps[0]}. {TWO_READINGS}")
    return "" if not chosen or is_unlabelled_name(chosen[0]) else as_text(chosen[0])


def yes_or_no(cell: str) -> bool | None:
    """Read a cell as yes or no, or return None if it is neither. A missing value is a no."""
    word = "" if cell.strip() in MISSING else cell.strip().lower()
    if word in YES or word in NO:
        return word in YES
    try:
        return {0.0: False, 1.0: True}.get(float(word))
    except ValueError:
        return None


def _from_label_studio(cell: str, where: str) -> str:
    """Read a choice from Label Studio's JSON, or a taxonomy's levels joined by slashes."""
    try:
        content = json.loads(cell)
        if isinstance(content, dict):
            names = [*map(str, content["choices"])]
        elif isinstance(content[0], str):  # A plain list of choices.
            names = [*map(str, content)]
        else:
            names = ["/".join(levels) for answer in content for levels in answer["taxonomy"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{where} has JSON that is neither a choice nor a taxonomy: give each photo one "
            "label, as plain text."
        ) from error
    if len(names) > 1:
        raise InputError(
            f"{where} has several labels ({names[0]} and {names[1]}), and a photo can have only "
            "one class: keep one of them."
        )
    return names[0] if names else ""
