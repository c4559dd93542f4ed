"""What the photo commands print. Results go to standard output, and notes to standard error."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from rnnp.labels.names import NONE
from rnnp.util.console import printable, say, table_lines

if TYPE_CHECKING:  # These import PyTorch, which `sort` does not need.
    from rnnp.labels.sources import Skipped
    from rnnp.photos.findings import Audit, Example
    from rnnp.photos.predict import Answer
    from rnnp.photos.score import HeldOut
    from rnnp.photos.sort import Sorted

MOST_LISTED = 10
LONGEST_TEXT = 40  # A printed table cuts longer texts short.


def print_audit(found: "Audit") -> None:
    from rnnp.photos.summary import summarise

    noun = found.noun
    _say_skipped(found.skipped)
    for name in sorted({file.label for file in found.skipped} - {"", NONE, *found.classes}):
        say(printable(f"Left out the class {name} (none of its photos is readable)"))
    twins = [(e, e.twin) for e in found.examples if e.twin and e.flagged and e.label < e.twin.label]
    names = {example.path: _name(example) for example in found.examples if example.twin}
    for example, twin in twins[:MOST_LISTED]:
        both = f"{names[example.path]} ({example.label}) and {names[twin.path]} ({twin.label})"
        say(printable(f"The same {noun} has two labels: {both}"))
    if len(twins) > MOST_LISTED:
        say(f"{len(twins) - MOST_LISTED:,} more {noun}s have two labels.")
    if pile := len(found.unlabelled):
        learned = len(found.classifier.unlabelled_)
        has = "has" if pile == 1 else "have"
        say(
            f"{_counted(pile, noun)} {has} no label. The model learns from {learned:,} without one."
        )
    summary = summarise(found)
    _print([*_table(summary.header, summary.rows), "", *summary.sentences, *summary.warnings])

    junk = sum(example.fits_no_class for example in found.examples)
    checked = sum(example.checked for example in found.examples)
    stored = len(found.classifier.given_) - len(found.examples)
    say(
        _counted(len(found.examples), noun)
        + (f", and {stored:,} from a model," if stored else "")
        + f" in {len(found.classes)} classes: "
        + (f"{checked:,} checked, " if checked else "")
        + f"{len(found.flagged):,} flagged as doubtful"
        + (f" ({junk:,} as fitting no class)" if junk else "")
        + (f", {len(found.strangers):,} more of none of the classes" if found.strangers else "")
        + f", {len(found.skipped):,} more left out."
    )


def print_scores(scores: "HeldOut") -> None:
    from rnnp.photos.summary import accuracy_in_words

    _say_skipped(scores.skipped)
    mistakes = defaultdict(list)
    for label, answer, count in scores.confusions:
        mistakes[label].append(f"{answer} ({count:,})")
    sizes = scores.sizes
    rows = [
        [name, f"{sizes[name]:,}", f"{recall:.0%}", ", ".join(mistakes[name])]
        for name, recall in scores.recall.items()
    ]
    table = _table(["class", f"{scores.noun}s", "recall", "taken for"], rows, labels=4)
    _print([*table, "", f"Accuracy: {accuracy_in_words(scores)}."])
    cuts = [(cut, "") for cut in scores.cuts] + ([(scores.sure, "sure")] if scores.sure else [])
    rows = [
        [name, f"{cut.confidence:.4f}", f"{cut.share_answered:.1%}", f"{cut.error:.1%}"]
        for cut, name in sorted(cuts, reverse=True)
    ]
    if rows:
        _print(["", *_table(["", "confidence from", "answered", "wrong"], rows)])


def print_sorted(found: "Sorted") -> None:
    _say_skipped(found.skipped)
    sizes = [[name, f"{size:,}"] for name, size in sorted(found.sizes.items())]
    _print(_table(["folder", "photos"], sizes))


def print_answers(answers: Iterable["Answer"], top_k: int) -> None:
    from rnnp.photos.embedding.feature_rows import ROW_HASH
    from rnnp.photos.predict import tabulated

    def shown(column: str, cell: str | float | bool) -> str:
        if isinstance(cell, float):
            return f"{cell:.1%}"
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        is_long = column == "text" and len(cell) > LONGEST_TEXT
        return printable(f"{cell[:LONGEST_TEXT]}..." if is_long else cell)

    header, rows = tabulated(answers, top_k, str)
    kept = [column != ROW_HASH for column in header]
    cells = chain([header], ([*map(shown, header, row)] for row in rows))
    lines = [[*compress(line, kept)] for line in cells]
    # The cells are padded here, since rich takes longer to lay them out than the answers take.
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    _print("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


def tallied(answers: Iterable["Answer"]) -> Iterator["Answer"]:
    """Pass the answers on, name each unreadable file, and say the totals after the last."""
    named = sure = unfamiliar = unreadable = 0
    for answer in answers:
        if answer.labels:
            named += 1
            sure += answer.sure
            unfamiliar += answer.fits_no_class
        else:
            say(printable(f"No answer for {_name(answer)} ({answer.note})"))
            unreadable += not answer.checked
        yield answer
    strangers = f" ({unfamiliar:,} as fitting no class)" if unfamiliar else ""
    say(f"{named:,} classified{strangers}, {unreadable:,} unreadable. {sure:,} sure.")


def _say_skipped(files: Sequence["Skipped"]) -> None:
    """Name every unreadable file, and the first few that were left out for each other reason."""
    seen: Counter[str] = Counter()
    for file in files:
        seen[file.reason] += not file.reason.startswith("unreadable")
        if seen[file.reason] <= MOST_LISTED:
            say(printable(f"Left out {_name(file)} ({file.reason})"))
    for reason, count in seen.items():
        if count > MOST_LISTED:
            say(f"Left out {count - MOST_LISTED:,} more ({reason})")


def _name(named: "Example | Answer | Skipped") -> str:
    """Return a photo's path, or the id of a feature file's row."""
    return str(named.path) if named.id is None else f"id {named.id}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> list[str]:
    return table_lines(header, ([*map(printable, row)] for row in rows), labels)


def _print(lines: Iterable[str]) -> None:
    text, encoding = "\n".join(map(printable, lines)), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
