"""Tables and figures as HTML, Markdown and CSV. In each, users' text stays text."""

import base64
import csv
import io
import re
from pathlib import Path
from typing import Any

import jinja2

from rnnp.report.cells import Cell, Number, Picture, Prose, Section, Table
from rnnp.spreadsheet import as_text

# This matches a setting's value as tables show it, such as 0.8, 20%, 1e-05 or false.
VALUE = re.compile(r"-?(0|[1-9][0-9]{0,9})(\.[0-9]*[1-9])?(e-[0-9]{2})?%?|true|false")
MARKS = {"best": "**{}**", "tied": "<ins>{}</ins>"}


def to_html(sections: list[Section]) -> bytes:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(sections=sections).encode()


def to_csv(records: list[list[Any]], *, has_settings: bool = False) -> bytes:
    """Write CSV whose text no spreadsheet will change. Settings, if it has them, stay values."""

    def guarded(cell: Any) -> Any:
        is_text = isinstance(cell, str) and not (has_settings and VALUE.fullmatch(cell))
        return as_text(cell) if is_text else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(guarded, row) for row in records)
    return text.getvalue().encode("utf-8-sig")  # Excel reads UTF-8 only after a byte order mark.


def to_markdown(sections: list[Section]) -> bytes:
    parts = []
    for section in sections:
        parts += [f"# {_markdown(section.title)}", *map(_markdown, section.verdicts)]
        for item in section.body:
            match item:
                case Prose():
                    parts += [f"## {item.title}", "\\\n".join(map(_markdown, item.lines))]
                case Picture():
                    parts += [f"![{item.name}](figures/{item.name}.png)", _markdown(item.caption)]
                case Table():
                    parts += [f"## {_markdown(item.title)}", *map(_markdown_table, item.parts())]
                    parts.append(_markdown(" ".join(item.notes)))
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _markdown_table(table: Table) -> str:
    rows = [[*map(_markdown, [table.subject, *table.columns])]]
    rows.append([":--"] + [":--" if table.is_prose else "--:"] * len(table.columns))
    for block, own in table.blocks():
        if block:
            rows.append([f"*{_markdown(block)}*"] + [""] * len(table.columns))
        rows += [[*map(_markdown, [row.name, *row.cells])] for row in own]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _markdown(cell: Cell) -> str:
    # An underscore inside a word is plain text already.
    special = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])"
    text = re.sub(special, r"\\\g<0>", " ".join(str(cell).split()))
    if isinstance(cell, Number) and cell.mark:
        return text.replace(cell.figure, MARKS[cell.mark].format(cell.figure), 1)
    return text
