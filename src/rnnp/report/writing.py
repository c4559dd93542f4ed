"""Writing a report's files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnp import results
from rnnp.errors import InputError
from rnnp.report import captions
from rnnp.report.cells import Picture, Prose, Section, Table
from rnnp.report.classes import breakdowns, class_tables
from rnnp.report.documents import to_csv, to_html, to_markdown
from rnnp.report.jobs import read_jobs
from rnnp.report.latex import to_fragment, to_latex
from rnnp.report.standings import Standings, compare
from rnnp.report.tables import detailed_tables, job_records, main_tables
from rnnp.report.terminal import print_studies
from rnnp.report.verdicts import verdicts
from rnnp.util.arguments import StrPath
from rnnp.util.files import read_versioned_json, write_bytes, write_json

FORMAT = 1
MANIFEST = ".rnnp-report.json"  # Holds a `format`, and lists the `files` of the report.


@dataclass(frozen=True)
class Report:
    """The tables, figures and page that `write_report` wrote."""

    studies: list[Standings]
    tables: dict[str, list[list[Any]]]  # Each table's header, then its rows of plain values.
    figures: dict[str, Path]  # Each figure's PNG file.
    page: Path

    def print(self) -> None:
        """Print the closing table to standard output."""
        print_studies(self.studies)


def write_report(
    folders: StrPath | Sequence[StrPath], output: StrPath, baseline: str | None = None
) -> Report:
    """Report on every test job in or under `folders`. docs/reports.md lists the files.

    Gains are over the tester `baseline`: by default the one that the jobs name, or else plain NNP.
    """
    output = Path(output)
    jobs, failures = read_jobs(folders)
    studies = compare(jobs, failures, baseline)
    tables = {"results": job_records(studies, jobs, failures)}
    files = {"results.csv": to_csv(tables["results"])}
    figures, sections = {}, []
    for number, standings in enumerate(studies, start=1):
        study = standings.study
        slug = re.sub(r"[^A-Za-z0-9]+", "_", study.name or "other") + "-val" * study.on_validation
        prefix = f"{number}-{slug}-" if len(studies) > 1 else ""
        sections.append(_section(standings, prefix))
        for item in sections[-1].body:
            if isinstance(item, Table):
                tables[prefix + item.name] = records = item.records()
                content = to_csv(records, has_settings=item.subject == "tester")
                files[f"tables/{prefix}{item.name}.csv"] = content
                files[f"tables/{prefix}{item.name}.tex"] = to_fragment(item)
            elif isinstance(item, Picture):
                figures[item.name] = output / "figures" / f"{item.name}.png"
                files[f"figures/{item.name}.png"] = item.png
                files[f"figures/{item.name}.pdf"] = item.pdf
    files["report.md"] = to_markdown(sections)
    files["report.tex"] = to_latex(sections)
    files["report.html"] = to_html(sections)

    try:
        _replace_report(output, files)
    except OSError as error:
        raise InputError(
            f"The report cannot be written in {output} ({error.strerror}): name another folder."
        ) from error
    return Report(studies, tables, figures, output / "report.html")


def _section(standings: Standings, prefix: str) -> Section:
    """Lay out one study, with the verdict and the main figure first and the details last."""
    from rnnp.report.figures import study_pictures  # matplotlib is slow to import.

    study, by_class = standings.study, list(breakdowns(standings))
    pictures = study_pictures(standings, by_class, prefix)
    body: list[Prose | Table | Picture] = [*pictures[:1]]
    if study.entries:
        reading = " ".join(captions.reading_notes(standings))
        lines = [*captions.heading(study), *captions.setup_notes(study), reading]
        lines.append(captions.code_note(study))
        body.append(Prose("Data and settings", lines))
    body += [table for table in main_tables(standings) if table.rows]
    body += [Prose("More figures", []), *pictures[1:]] if pictures[1:] else []
    body += [table for table in class_tables(by_class) + detailed_tables(standings) if table.rows]
    title = (study.name or "Results") + " on validation classes" * study.on_validation
    return Section(title, verdicts(standings), body)


def _replace_report(output: Path, files: dict[str, bytes]) -> None:
    """Write the files, remove what is left of an earlier report, and touch nothing else."""
    manifest = output / MANIFEST
    earlier = []
    with suppress(InputError, KeyError):  # With no readable manifest, every file is the user's.
        earlier = read_versioned_json(manifest, FORMAT)["files"]
    is_a_run = any((output / name).exists() for name in (results.PLAN, results.RESULT))
    for name in files:
        if (output / name).exists() and not (name in earlier or is_a_run):
            raise InputError(
                f"{output / name} is not from an earlier report, and would be lost: "
                "move it, or name another folder with -o."
            )
    for path in [*output.glob("figures/*"), *output.glob("tables/*")]:
        name = path.relative_to(output).as_posix()
        if name in earlier and name not in files:
            path.unlink()
    # The manifest goes first, so that a report that is cut short can still be replaced.
    write_json(manifest, {"format": FORMAT, "files": list(files)})
    for name, content in files.items():
        write_bytes(output / name, content)
