"""The table that ends a run or a sweep, as plain text."""

import shutil
import textwrap
from collections.abc import Sequence

from rich.padding import Padding

from rnnp.report import captions
from rnnp.report.cells import Cell, Number, Row, Table
from rnnp.report.jobs import read_jobs
from rnnp.report.standings import Standings, compare
from rnnp.report.tables import closing_table
from rnnp.report.verdicts import best_settings, verdicts
from rnnp.util.arguments import StrPath
from rnnp.util.console import table_lines


def print_results(folders: StrPath | Sequence[StrPath], baseline: str | None = None) -> None:
    """Print the closing table of the jobs under `folders`, and write nothing."""
    print_studies(compare(*read_jobs(folders), baseline))


def print_studies(studies: list[Standings]) -> None:
    width = shutil.get_terminal_size().columns
    print("\n\n".join("\n".join(_study_lines(standings, width)) for standings in studies))


def _study_lines(standings: Standings, width: int) -> list[str]:
    """Describe one study. The verdict comes last, so that it stays on the screen."""
    study = standings.study
    above = ([f"experiment: {study.name}"] if study.name else []) + captions.heading(study)
    lines = _wrap(above, width)
    if study.entries:
        notes = captions.reading_notes(standings, has_ranks=True) + captions.setup_notes(study)
        lines += ["", *_table_lines(closing_table(standings), width), "", *_wrap(notes, width)]
        if len(study.entries) > 1:
            lines += ["", *_wrap(best_settings(standings) + verdicts(standings), width)]
    else:
        lines.append("No job finished.")
    if study.failures:
        lines += ["", "Failed jobs:"]
        for failure in study.failures:
            settings = captions.failure_settings(study, failure)
            job = f"{failure.name} ({settings})" if settings else failure.name
            lines += _wrap([f"{job}: {failure.message}"], width)
    return lines


def _table_lines(table: Table, width: int) -> list[str]:
    """Lay out a table. If it is too wide, its first columns become headings above their rows."""
    for lifted in range(len(table.keys) + 1):
        keys = table.keys[lifted:]
        rows = (map(_aligned, [*row.labels[lifted:], *row.cells]) for row in table.rows)
        head, rule, *body = table_lines([*keys, *table.columns], rows, len(keys))
        if len(rule) <= width:
            break

    lines, previous = [head, rule], Row(table.rows[0].block, "", [], [])
    has_blocks = len(table.blocks()) < len(table.rows)
    for row, line in zip(table.rows, body, strict=True):
        is_new = row.labels[:lifted] != previous.labels[:lifted]
        if previous.labels and (is_new or (has_blocks and row.block != previous.block)):
            lines.append("")
        if is_new:
            pairs = zip(table.keys[:lifted], row.labels, strict=False)
            lines += _wrap([", ".join(f"{key}={text}" for key, text in pairs if text)], width)
        lines.append(line)
        previous = row
    return lines


def _aligned(cell: Cell) -> str | Padding:
    if isinstance(cell, Number) and not cell.significant:
        return Padding(str(cell), (0, 1, 0, 0))  # A space in place of the star aligns the digits.
    return " ".join(str(cell).splitlines())


def _wrap(paragraphs: list[str], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
