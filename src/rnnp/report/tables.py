"""A study's tables. Rows and columns follow from what varied."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from rnnp.report import captions, verdicts
from rnnp.report.cells import Cell, Number, Row, Table
from rnnp.report.entries import Entry, unique
from rnnp.report.jobs import NNP, Failure, Job
from rnnp.report.published import NOTE, published_accuracy
from rnnp.report.standings import Standings
from rnnp.report.statistics import estimate
from rnnp.report.study import Study, short, show, without

MOST_COLUMNS = 7
METRICS = (
    *("accuracy", "ci95", "baseline_accuracy", "gain", "gain_ci95", "noise_realised"),
    *("support_accuracy", "auroc", "calibration_error", "label_calibration_error", "seconds"),
    *("transductive", "normalized"),
)


def main_tables(standings: Standings) -> list[Table]:
    study = standings.study
    accuracies = _grid(standings, "accuracy", "Accuracy (%)")
    accuracies.notes += verdicts.best_settings(standings)
    gains = _grid(standings, "gain", f"Paired gain over {standings.baseline} (points)", True)
    tables = [_failures(study), accuracies, gains]
    if study.setup_keys:
        tables += [accuracies.side_by_side(), gains.side_by_side()]
    detection = _grid(standings.by("auroc"), "auroc", "Finding the wrong labels (AUROC)")
    detection.notes.append("Guessing scores 0.5. Testers that do not judge labels are left out.")
    names = _metric_names(job for entry in study.entries for job in entry.jobs)
    further = {entry: _metric_cells(entry, names) for entry in study.entries}
    tables += [detection, _listing(standings, "metrics", "Further metrics", names, further)]
    for name in unique(name for entry in study.entries for name in entry.result.metric_details):
        own, slug = standings.by(f"metrics/{name}"), re.sub(r"[^\w-]", "_", name)
        title = name + ", where lower is better" * (own.sign < 0)
        tables.append(_grid(own, f"metric_{slug}", title))
        title = f"Paired difference from {own.baseline} in {title}"
        tables.append(_grid(own, f"metric_{slug}_gain", title, of_gains=True))
    return [*tables, _beside_published(standings)]


def detailed_tables(standings: Standings) -> list[Table]:
    return [_tests(standings), _settings(standings.study)]


def closing_table(standings: Standings) -> Table:
    """Make the terminal's table, with a row per entry. All that tie for the best rank first."""
    study = standings.study
    ranks: dict[Entry, int] = {}
    for own in study.conditions(study.entries):
        if len(means := standings.means(own)) > 1:
            scores = [round(entry.accuracy.value, 4) for entry in means]
            for entry, score in zip(means, scores, strict=True):
                ranks[entry] = 1 if entry in standings.best else 1 + scores.index(score)

    # The `named` settings go in the tester's name, or in a note, which saves their columns.
    is_in_a_note = study.chose_normalize and not study.sweeps_normalize
    named = ["normalize", "transductive"] if is_in_a_note else ["transductive"]
    keys = without(study.keys, *named) + (["seeds"] if len(study.seed_counts) > 1 else [])
    rows, further = [], _metric_names(job for e in study.entries for job in e.jobs)
    for entry in standings.by_condition:
        labels = [study.text(entry, key, typed=False) for key in keys]
        labels[keys.index("tester")] = study.method(entry, named, typed=True)
        gain = standings.gain(entry) if entry in standings.gains else ""
        cells: list[Cell] = [entry.accuracy, gain, *([str(ranks.get(entry, ""))] if ranks else [])]
        cells += _metric_cells(entry, further)
        rows.append(Row(study.label(entry, study.condition_keys), "", labels, cells))
    header = ["accuracy (%)", f"gain over {standings.baseline}", *(["rank"] if ranks else [])]
    return Table("results", "", [*map(short, keys)], header + further, rows)


def job_records(
    studies: list[Standings], jobs: list[Job], failures: list[Failure]
) -> list[list[Any]]:
    """Make a header, and a row of plain values for every job, even a repeated or failed one."""
    compared = {job: row for standings in studies for job, row in _comparisons(standings)}
    everything: list[Job | Failure] = [*jobs, *failures]
    keys = unique(key for job in everything for key in job.settings)
    keys.sort(key=lambda key: key.endswith("_id"))
    provenance = unique(key for job in jobs for key in job.provenance)
    rows = []
    for job in everything:
        row = {"job": job.name, "experiment": job.config.get("experiment"), **job.settings}
        if isinstance(job, Job):
            row |= {metric: getattr(job.result, metric) for metric in METRICS}
            row |= {f"metrics.{name}": value for name, value in job.result.single_metrics.items()}
            row |= {"status": "finished", "baseline": NNP, **compared[job]} | job.provenance
        else:
            row |= {"status": "failed", "error": job.shared_message}
        rows.append(row)
    header = ["job", "status", "experiment", *keys, *METRICS, "baseline", "p_holm", *provenance]
    header += [*(f"metrics.{name}" for name in _metric_names(jobs)), "error"]
    return [header, *([row.get(key) for key in header] for row in rows)]


def _comparisons(standings: Standings) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Yield each job's p-value, and its gain if the baseline is not plain NNP."""
    p_values = {job.outcome: p for entry, p in standings.p_values.items() for job in entry.jobs}
    for job in standings.study.jobs:
        row: dict[str, Any] = {"p_holm": p_values.get(job.outcome)}
        if standings.rival:
            row |= dict.fromkeys(["gain", "gain_ci95", "baseline_accuracy"])
            names = {standings.study.method(entry, typed=True) for entry in standings.rival}
            row["baseline"] = names.pop() if len(names) == 1 else standings.rival[0].tester
            if (reference := standings.reference(job)) is not None:
                gain = estimate((job.episodes["accuracy"] - reference)[None])
                row |= {"gain": gain.value, "gain_ci95": gain.ci95}
                row["baseline_accuracy"] = estimate(reference[None]).value
        yield job, row


def _row(study: Study, entry: Entry, blocks: Sequence[str], cells: list[Cell]) -> Row:
    keys = study.row_keys
    name = study.method(entry, keys if len(entry.jobs) > 1 < len(study.seed_counts) else None)
    labels = [study.text(entry, key) for key in (*blocks, *keys)]
    return Row(study.label(entry, blocks), name, labels, cells)


def _listing(
    standings: Standings, name: str, title: str, columns: list[str], cells: dict[Entry, list[Cell]]
) -> Table:
    """Make a table with a block for each condition, and a row for each entry that has `cells`."""
    study = standings.study
    listed = [entry for entry in standings.by_condition if any(cells.get(entry, []))]
    rows = [_row(study, entry, study.condition_keys, cells[entry]) for entry in listed]
    return Table(name, title, [*map(short, study.condition_keys + study.row_keys)], columns, rows)


def _grid(standings: Standings, name: str, title: str, of_gains: bool = False) -> Table:
    """Make a table with methods down and conditions across, and a block of rows for each setup."""

    def cell(row: list[Entry], marks: dict[Entry, str]) -> Cell:
        if of_gains and not all(entry in standings.gains for entry in row):
            return ""
        number = standings.gain(*row) if of_gains else standings.score(*row)
        return replace(number, mark=marks.get(row[0], ""))

    study, entries = standings.study, standings.entries
    if of_gains:
        entries = [e for e in entries if e in standings.gains or standings.is_baseline(e)]
    across = [key for key in study.episode_keys if key.startswith(("corruption", "noise"))]
    for more in "shots", "ways", "queries", "seed":
        wider = [key for key in study.episode_keys if key in (*across, more)]
        if len(study.group(study.entries, wider)) <= MOST_COLUMNS:
            across = wider
    blocks = without(study.condition_keys, *across)
    columns = [study.label(own[0], across) for own in study.group(entries, across)]

    rows, left_out = [], []
    for block in study.group(entries, blocks):
        conditions = study.group(block, across)
        marks = dict(item for own in conditions for item in standings.leaders(own).items())
        shared = standings.shared(block)
        on_average, averaged = standings.leaders(shared), len(study.conditions(shared))
        unshared = [own[0] for own in conditions if own[0] not in shared]
        left_out += [study.label(entry, study.condition_keys) for entry in unshared]
        for row in standings.ranked(block):
            own = {study.label(e, across): cell([e], marks) for e in row}
            cells = [own.get(column, "") for column in columns]
            if len(columns) > 1:
                counted = [entry for entry in row if entry in shared]
                has_mean = len(counted) == averaged and len(conditions) > 1
                cells.append(cell(counted, on_average) if has_mean else "")
            if any(cells):
                rows.append(_row(study, row[0], blocks, cells))
    header = [*columns, "mean"] if len(columns) > 1 else [column or name for column in columns]
    table = Table(name, title, [*map(short, blocks + study.row_keys)], header, rows)
    if left_out:
        table.notes.append(f"The mean leaves out what not every method ran: {'; '.join(left_out)}.")
    if of_gains and len(columns) > 1:
        table.notes.append("A mean over several conditions never has a star: read its interval.")
    return table


def _metric_names(jobs: Iterable[Job]) -> list[str]:
    return unique(name for job in jobs for name in job.result.single_metrics)


def _metric_cells(entry: Entry, names: Sequence[str]) -> list[Cell]:
    """Average these further metrics over the entry's seeds. One that a seed lacks stays empty."""
    seeds = [job.result.single_metrics for job in entry.jobs]

    def cell(name: str) -> Cell:
        if entry.has(f"metrics/{name}"):
            return estimate(entry.scores(f"metrics/{name}"), ".4f")
        is_known = all(name in own for own in seeds)
        return Number(fmean(own[name] for own in seeds), style=".4f") if is_known else ""

    return [*map(cell, names)]


def _tests(standings: Standings) -> Table:
    cells: dict[Entry, list[Cell]] = {}
    for entry, p_value in standings.p_values.items():
        gains = standings.gains[entry].mean(0).round(4)
        shares = [Number(100 * float(side.mean()), style=".1f") for side in (gains > 0, gains < 0)]
        cells[entry] = [standings.gain(entry), *shares, Number(p_value, style=".3f", floor=0.001)]
    title = f"Significance of the gains over {standings.baseline}"
    columns = ["gain", "episodes won (%)", "episodes lost (%)", "corrected p"]
    return _listing(standings, "significance", title, columns, cells)


def _beside_published(standings: Standings) -> Table:
    over_nnp = Standings(standings.study) if standings.rival else standings
    cells: dict[Entry, list[Cell]] = {}
    for entry in standings.study.entries:
        theirs, nnp = (published_accuracy(entry.jobs[0], name) for name in (entry.tester, NNP))
        if theirs and entry.is_plain_nnp:
            cells[entry] = [entry.accuracy, "", theirs, ""]
        elif theirs and nnp:
            their_gain = Number(round(theirs.value - nnp.value, 2), style="+.2f")
            cells[entry] = [entry.accuracy, over_nnp.gain(entry), theirs, their_gain]
    columns = ["accuracy (%)", "gain", "published ResNet-12 (%)", "published ResNet-12 gain"]
    table = _listing(standings, "published", "Beside the paper's published figures", columns, cells)
    table.notes = ["Both gains are over plain NNP.", NOTE]
    return table


def _settings(study: Study) -> Table:
    rows, keys = [], [key for key in study.keys if key in ("tester", "transductive")]
    for entry, *_ in study.group(study.entries, keys):
        fixed = [
            f"{short(key)}={show(key, value)}"
            for key, value in entry.settings.items()
            if key.startswith("tester.") and key not in ("tester.class", *study.swept[entry.tester])
        ]
        if fixed:
            labels = [study.text(entry, key) for key in keys]
            rows.append(Row("", study.method(entry, keys), labels, [", ".join(fixed)]))
    return Table("settings", "Settings that did not vary", keys, ["settings"], rows)


def _failures(study: Study) -> Table:
    rows = [
        Row("", job.name, [job.name], [captions.failure_settings(study, job), job.shared_message])
        for job in study.failures
    ]
    return Table("failed", "Failed jobs", ["job"], ["settings", "error"], rows, subject="job")
