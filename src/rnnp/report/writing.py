"""Writing a report's files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnp import results
from rnnp.arguments import StrPath
from rnnp.errors import InputError
from rnnp.files import read_versioned_json, write_bytes, write_json
from rnnp.report import captions
from rnnp.report.documents import Section, to_csv, to_html, to_latex, to_markdown
from rnnp.report.jobs import read_jobs
from rnnp.report.study import Study, split_into_studies
from rnnp.report.tables import job_records, study_tables
from rnnp.report.terminal import print_studies

FORMAT = 1
MANIFEST = ".rnnp-report.json"  # `format`, and the `files` of the report beside it.


@dataclass(frozen=True)
class Report:
    studies: list[Study]
    tables: dict[str, list[list[Any]]]  # By name: a header, then rows of plain values.
    figures: dict[str, Path]  # By name: a PNG file.
    page: Path

    def print(self) -> None:
        """Print the closing table to standard output."""
        print_studies(self.studies)


def write_report(folders: StrPath | Sequence[StrPath], output: StrPath) -> Report:
    """Report on every test job in or under `folders`. docs/reports.md lists the files."""
    from rnnp.report.figures import study_pictures  # Only here is matplotlib worth its import.

    output = Path(output)
    jobs, failures = read_jobs(folders)
    studies = split_into_studies(jobs, failures)
    tables = {"results": job_records(studies, jobs, failures)}
    files = {"results.csv": to_csv(tables["results"]).encode()}
    figures, sections = {}, []
    for number, study in enumerate(studies, start=1):
        slug = re.sub(r"[^A-Za-z0-9]+", "_", study.name or "other")
        prefix = f"{number}-{slug}-" if len(studies) > 1 else ""
        title = study.name or ("Other runs" if prefix else "Results")
        pictures = study_pictures(study, prefix)
        sections.append(Section(title, captions.heading(study), study_tables(study), pictures))
        for table in sections[-1].tables:
            name = prefix + table.name
            tables[name] = table.records()
            files[f"tables/{name}.csv"] = to_csv(tables[name]).encode()
        for picture in pictures:
            figures[picture.name] = output / "figures" / f"{picture.name}.png"
            files[f"figures/{picture.name}.png"] = picture.png
            files[f"figures/{picture.name}.pdf"] = picture.pdf
    files["report.md"] = to_markdown(sections).encode()
    files["report.tex"] = to_latex(sections).encode()
    files["report.html"] = to_html(sections).encode()

    try:
        _replace_report(output, files)
    except OSError as error:
        raise InputError(
            f"The report cannot be written in {output} ({error.strerror}): name another folder."
        ) from error
    return Report(studies, tables, figures, output / "report.html")


def _replace_report(output: Path, files: dict[str, bytes]) -> None:
    """Leave nothing of an earlier report, and touch nothing else."""
    manifest = output / MANIFEST
    earlier = []
    with suppress(InputError, KeyError):  # With none, or a damaged one, no file is known as ours.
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
    write_json(manifest, {"format": FORMAT, "files": list(files)})  # First, in case of a kill.
    for name, content in files.items():
        write_bytes(output / name, content)
