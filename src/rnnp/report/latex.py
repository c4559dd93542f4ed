"""A report as a LaTeX document for A4 paper, with tables that can be pasted into a paper."""

import re
import textwrap
import unicodedata

from rnnp.report.cells import NAME_WIDTH, PAGE_WIDTH, Cell, Picture, Prose, Section, Table

LONG_TABLE = 40  # A table with more lines may run over a page.
LONG_WORD = 20  # A longer word, such as a path, may break across lines.
PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[a4paper,margin=15mm]{geometry}
\usepackage{lmodern,array,booktabs,longtable,graphicx,float}
\setlength{\LTcapwidth}{\linewidth}
\setlength{\tabcolsep}{4pt}
\setlength{\parindent}{0pt}
\setlength{\parskip}{4pt}
\raggedright
\begin{document}"""
MARKS = {"best": r"\textbf", "tied": r"\underline"}
ESCAPES = {
    **{c: rf"$\{unicodedata.name(c).split()[-1].lower()}$" for c in "αβγδεζηθικμνξπρστυφχψω"},
    "λ": r"$\lambda$",  # Unicode spells it "lamda".
    **{character: "\\" + character for character in "&%$#_{}"},
    # At the start of a row, these would be read as arguments of the `\\` before them.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
}


def to_latex(sections: list[Section]) -> bytes:
    parts = [PREAMBLE]
    for section in sections:
        parts += [rf"\section*{{{_text(section.title)}}}", *map(_text, section.verdicts)]
        for item in section.body:
            match item:
                case Prose():
                    parts += [rf"\subsection*{{{item.title}}}", *map(_text, item.lines)]
                case Picture():
                    parts.append(_figure(item))
                case Table():
                    parts += ["\n".join(_table(part)) for part in item.parts()]
        parts.append(r"\clearpage")
    return "\n\n".join([*parts, "\\end{document}\n"]).encode()


def to_fragment(table: Table) -> bytes:
    """Make a table's `tabular` alone, for a paper to `\\input` under a caption of its own."""
    comments = [table.title, *table.notes, "It needs the packages booktabs and array."]
    lines = [*(f"% {_text(line)}" for line in comments), *_tabular(*_layout(table))]
    return "\n".join([*lines, ""]).encode()


def _figure(picture: Picture) -> str:
    width = r"\linewidth" if picture.inches > 7 else f"{picture.inches:.1f}in"
    size = rf"width={width},height=0.85\textheight,keepaspectratio"
    graphic = rf"\includegraphics[{size}]{{figures/{picture.name}.pdf}}"
    caption = rf"\caption{{{_text(picture.caption)}}}"
    return "\n".join([r"\begin{figure}[H]\centering", graphic, caption, r"\end{figure}"])


def _layout(table: Table) -> tuple[str, list[str], list[str]]:
    """Return a table's column specification, and the lines of its head and of its body."""
    columns = "l" if table.name_width <= NAME_WIDTH else _wrapping(NAME_WIDTH)
    if table.is_prose:
        room = PAGE_WIDTH - min(table.name_width, NAME_WIDTH) - 10
        columns += _wrapping(room // len(table.columns)) * len(table.columns)
    else:
        columns += "r" * len(table.columns)
    titles = map(_header, table.columns, table.widths)
    head = [r"\toprule", " & ".join([table.subject, *titles]) + r" \\", r"\midrule"]
    body: list[str] = []
    for block, rows in table.blocks():
        body += [r"\midrule"] if body else []
        if block:
            kind = "l" if len(block) <= PAGE_WIDTH - 20 else _wrapping(PAGE_WIDTH - 20)
            span = rf"\multicolumn{{{len(table.columns) + 1}}}{{{kind}}}"
            body.append(rf"{span}{{\itshape {_text(block)}}} \\*")
        body += [" & ".join(map(_cell, [row.name, *row.cells])) + r" \\" for row in rows]
    return columns, head, body


def _tabular(columns: str, head: list[str], body: list[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{columns}}}", *head, *body, r"\bottomrule", r"\end{tabular}"]


def _table(table: Table) -> list[str]:
    columns, head, body = _layout(table)
    caption = rf"\caption{{{_text(table.title)}.}}"
    notes = _text(" ".join(table.notes))
    wraps = table.is_prose or table.name_width > NAME_WIDTH
    if len(body) > (LONG_TABLE // 4 if wraps else LONG_TABLE):
        start = [rf"{{\footnotesize\begin{{longtable}}{{{columns}}}", caption + r" \\"]
        heads = [*head, r"\endfirsthead", *head, r"\endhead"]
        return [*start, *heads, *body, r"\bottomrule", rf"\end{{longtable}}{notes}\par}}"]
    start = [r"\begin{table}[H]\centering\footnotesize", caption + r"\smallskip"]
    return [*start, *_tabular(columns, head, body), rf"\par\smallskip {notes}", r"\end{table}"]


def _wrapping(characters: int) -> str:
    return rf">{{\raggedright\arraybackslash}}p{{{characters / PAGE_WIDTH:.2f}\linewidth}}"


def _header(title: str, width: int) -> str:
    lines = [*map(_text, textwrap.wrap(title, max(width, 1)))]
    stacked = r"\\".join(lines)
    return rf"\shortstack[r]{{{stacked}}}" if len(lines) > 1 else stacked


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _text(cell)
    figure = re.sub(r"^-", r"\\textminus ", _text(cell.figure))
    figure = f"{MARKS[cell.mark]}{{{figure}}}" if cell.mark else figure
    return f"{figure} {_text(cell.spread)}".rstrip() + (r"\rlap{*}" if cell.significant else "")


def _text(text: str) -> str:
    def escape(character: str) -> str:
        accented = character < "\u0180" and unicodedata.normalize("NFD", character) != character
        if character.isprintable() and (character <= "\xff" or accented or character in ESCAPES):
            return ESCAPES.get(character, character)
        return f"(U+{ord(character):04X})"  # pdfLaTeX would stop at this character.

    def word(letters: str) -> str:
        pieces = re.findall(rf"[^/,=]{{0,{LONG_WORD}}}[/,=]|.{{1,{LONG_WORD}}}", letters)
        joint = r"\allowbreak{}" if len(letters) > LONG_WORD else ""
        return joint.join("".join(map(escape, piece)) for piece in pieces)

    escaped = " ".join(map(word, unicodedata.normalize("NFC", text).split()))
    # Keep apart the pairs that LaTeX would join into one sign, such as `--`.
    return re.sub(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|(?<=[`!?])(?=`)", "{}", escaped)
