"""The table that ends a run or a sweep, as plain text."""

import shutil
import textwrap
from collections.abc import Sequence

from rich.padding import Padding

from rnnp.arguments import StrPath
from rnnp.console import table_lines
from rnnp.report import captions
from rnnp.report.cells import Cell, Number, Table
from rnnp.report.jobs import read_jobs
from rnnp.report.study import Study, split_into_studies
from rnnp.report.tables import closing_table


def print_results(folders: StrPath | Sequence[StrPath]) -> None:
    """Print the closing table of the jobs under `folders`, and write nothing."""
    print_studies(split_into_studies(*read_jobs(folders)))


def print_studies(studies: list[Study]) -> None:
    width = shutil.get_terminal_size().columns
    print("\n\n".join("\n".join(_study_lines(study, width)) for study in studies))


def _study_lines(study: Study, width: int) -> list[str]:
    above = ([f"experiment: {study.name}"] if study.name else []) + captions.heading(study)
    lines = _wrap(above, width)
    if study.jobs:
        notes = [captions.INTERVAL]
        if not all(job.is_baseline for job in study.jobs):
            notes += [captions.GAIN, *captions.significance_note(study)]
        notes += [*captions.best_settings(study), *captions.setup_notes(study)]
        lines += ["", *_table_lines(closing_table(study), width), "", *_wrap(notes, width)]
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
    """Nothing is ever cut. While rows are too wide, their leading labels move above them."""
    for lifted in range(table.labels + 1):
        rows = (map(_aligned, row[lifted:]) for row in table.rows)
        head, rule, *body = table_lines(table.header[lifted:], rows, table.labels - lifted)
        if len(rule) <= width:
            break

    lines = [head, rule]
    spaced = max(lifted, table.blocks if len(table.in_blocks()) < len(table.rows) else 0)
    for index, row in enumerate(table.rows):
        previous = table.rows[index - 1] if index else []
        if index and row[:spaced] != previous[:spaced]:
            lines.append("")
        if row[:lifted] != previous[:lifted]:
            pairs = zip(table.header[:lifted], row, strict=False)
            lines += _wrap([", ".join(f"{key}={text}" for key, text in pairs if text)], width)
        lines.append(body[index])
    return lines


def _aligned(cell: Cell) -> str | Padding:
    if isinstance(cell, Number) and not cell.significant:
        return Padding(str(cell), (0, 1, 0, 0))  # Where a star might be, to keep digits in line.
    return " ".join(str(cell).splitlines())


def _wrap(paragraphs: list[str], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
