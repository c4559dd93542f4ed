"""Tables and figures as HTML, Markdown, LaTeX and CSV. In each, users' text stays text."""

import base64
import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from rnnp.report.cells import Table
from rnnp.spreadsheet import as_text

LONG_TABLE = 24  # More rows than this may not fit a page.
# A setting as tables show it, such as 0.8, 20% or 1e-05. In a CSV file it stays a number.
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,9})(\.[0-9]*[1-9])?(e-[0-9]{2})?%?")
LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # A row's `\\` would read these.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float  # Its width.


@dataclass(frozen=True)
class Section:
    title: str
    heading: list[str]
    tables: list[Table]
    pictures: list[Picture]


def to_html(sections: list[Section]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(sections=sections)


def to_csv(records: list[list[Any]]) -> str:
    def guarded(cell: Any) -> Any:
        return as_text(cell) if isinstance(cell, str) and not NUMBER.fullmatch(cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(guarded, row) for row in records)
    return text.getvalue()


def to_markdown(sections: list[Section]) -> str:
    parts = []
    for section in sections:
        parts.append(f"# {_markdown(section.title)}")
        for table in section.tables:
            rules = [":--"] * table.labels + ["--:"] * (len(table.header) - table.labels)
            body = [row for block in table.in_blocks() for row in block]
            parts += [
                f"## {table.title}",
                "\\\n".join(map(_markdown, table.heading)),
                "\n".join(
                    f"| {' | '.join(map(_markdown, row))} |" for row in (table.header, rules, *body)
                ),
                _markdown(" ".join(table.notes)),
            ]
        if section.pictures:
            parts += ["## Figures", "\\\n".join(map(_markdown, section.heading))]
        for picture in section.pictures:
            parts += [f"![{picture.name}](figures/{picture.name}.png)", _markdown(picture.caption)]
    return "\n\n".join(filter(None, parts)) + "\n"


def to_latex(sections: list[Section]) -> str:
    lines = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage[a4paper,landscape,margin=15mm]{geometry}",
        r"\usepackage{lmodern,booktabs,longtable,graphicx}",
        r"\setlength{\LTcapwidth}{\linewidth}",
        r"\begin{document}",
    ]
    for section in sections:
        lines.append(rf"\section*{{{_latex(section.title)}}}")
        for table in section.tables:
            lines += ["", *_latex_table(table)]
        for picture in section.pictures:
            size = rf"width={picture.inches:.1f}in,height=0.85\textheight,keepaspectratio"
            lines += [
                "",
                r"\begin{figure}[!ht]\centering",
                rf"\includegraphics[{size}]{{figures/{picture.name}.pdf}}",
                rf"\caption{{{_latex(picture.caption)}}}",
                r"\end{figure}",
            ]
        lines.append(r"\clearpage")
    return "\n".join([*lines, r"\end{document}", ""])


def _latex_table(table: Table) -> list[str]:
    def row(cells: list[str]) -> str:
        numbers = [
            re.sub(r"^-", "$-$", _latex(cell)).replace("{*}", r"\rlap{*}")
            for cell in cells[table.labels :]
        ]
        return " & ".join([*map(_latex, cells[: table.labels]), *numbers]) + r" \\"

    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    if table.labels == len(table.header):  # A table of words, whose last column is prose.
        columns = columns[:-1] + r"p{0.45\linewidth}"
    sentences = [f"{text}." for text in (table.title, "; ".join(table.heading)) if text]
    caption = rf"\caption{{{_latex(' '.join(sentences))}}}"
    head = [r"\toprule", row(table.header)]
    body = [line for block in table.in_blocks() for line in (r"\midrule", *map(row, block))]
    notes = rf"{{\footnotesize {_latex(' '.join(table.notes))}\par}}"
    if len(table.rows) > LONG_TABLE:
        start = [rf"{{\small\begin{{longtable}}{{{columns}}}", caption + r" \\"]
        head += [r"\midrule"]
        heads = [*head, r"\endfirsthead", *head, r"\endhead"]
        return [*start, *heads, *body[1:], r"\bottomrule", r"\end{longtable}}", notes]
    start = [r"\begin{table}[!ht]\centering\small", caption + r"\smallskip"]
    tabular = [rf"\begin{{tabular}}{{{columns}}}", *head, *body, r"\bottomrule", r"\end{tabular}"]
    return [*start, *tabular, rf"\par\smallskip{notes}", r"\end{table}"]


def _latex(text: str) -> str:
    def escape(character: str) -> str:
        accented = character < "\u0180" and unicodedata.normalize("NFD", character) != character
        if character.isprintable() and (character <= "\xff" or accented):
            return LATEX_ESCAPES.get(character, character)
        return f"(U+{ord(character):04X})"  # pdfLaTeX has no glyph for it, and would stop.

    return "".join(map(escape, unicodedata.normalize("NFC", " ".join(text.split()))))


def _markdown(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
