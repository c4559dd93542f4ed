"""The table that ends a run or a sweep, as plain text."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

from rnnp.report import captions
from rnnp.report.cells import Number, Table
from rnnp.report.jobs import read_jobs
from rnnp.report.study import Study, split_into_studies
from rnnp.report.tables import closing_table


def print_results(folders: Sequence[Path]) -> None:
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
        notes += [*captions.best_settings(study), *captions.subject_notes(study)]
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
    texts = [table.header] + [
        # A space where a star might be keeps the digits in line.
        [
            f"{cell} " if isinstance(cell, Number) and not cell.significant else str(cell)
            for cell in row
        ]
        for row in table.rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lifted = 0
    while lifted < table.labels and sum(size + 2 for size in widths[lifted:]) - 2 > width:
        lifted += 1

    def line(cells: list[str]) -> str:
        return "  ".join(
            cell.ljust(size) if index < table.labels else cell.rjust(size)
            for index, (cell, size) in enumerate(zip(cells, widths, strict=True))
            if index >= lifted
        ).rstrip()

    lines = [line(table.header), line(["-" * size for size in widths])]
    spaced = max(lifted, table.blocks if len(table.in_blocks()) < len(table.rows) else 0)
    for index, row in enumerate(texts[1:]):
        previous = texts[index]
        if index and row[:spaced] != previous[:spaced]:
            lines.append("")
        if row[:lifted] != previous[:lifted]:
            pairs = zip(table.header[:lifted], row, strict=False)
            lines += _wrap([", ".join(f"{key}={text}" for key, text in pairs if text)], width)
        lines.append(line(row))
    return lines


def _wrap(paragraphs: list[str], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
