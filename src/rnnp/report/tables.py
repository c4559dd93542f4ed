"""A study's tables. Rows and columns follow from what varied."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from rnnp.report import captions, published
from rnnp.report.cells import Cell, Number, Table
from rnnp.report.jobs import BASELINE, Failure, Job
from rnnp.report.statistics import LEVEL
from rnnp.report.study import Study, short, show, unique

MOST_COLUMNS = 7
METRICS = (
    *("accuracy", "ci95", "baseline_accuracy", "gain", "gain_ci95", "noise_realised"),
    *("support_accuracy", "auroc", "calibration_error", "label_calibration_error", "seconds"),
)


def study_tables(study: Study) -> list[Table]:
    def gain(job: Job) -> Cell:
        return "" if job.is_baseline else _gain(study, job)

    def auroc(job: Job) -> Cell:
        return "" if job.result.auroc is None else Number(job.result.auroc, style=".3f")

    accuracies = _grid(study, "accuracy", "Accuracy (%)", _accuracy)
    accuracies.notes = [captions.INTERVAL, *captions.best_settings(study)]
    gains = _grid(study, "gain", "Paired gain over NNP (points)", gain, mean="+.2f")
    gains.notes = [captions.GAIN, captions.INTERVAL, *captions.significance_note(study)]
    detection = _grid(study, "auroc", "Finding the wrong labels (AUROC)", auroc, mean=".3f")
    detection.notes = ["0.5 is chance. Testers with no view of the labels are left out."]
    measured = [accuracies, gains, detection, _beside_published(study), _tests(study)]
    for table in measured:
        table.heading = captions.heading(study)
        table.notes += captions.setup_notes(study)
    return [table for table in (_failures(study), *measured, _settings(study)) if table.rows]


def closing_table(study: Study) -> Table:
    """One row per job."""
    return _listing(
        study,
        "results",
        "",
        ["accuracy (%)", "gain over NNP"],
        lambda job: [_accuracy(job), "" if job.is_baseline else _gain(study, job)],
    )


def job_records(studies: list[Study], jobs: list[Job], failures: list[Failure]) -> list[list[Any]]:
    """A header, and a row of plain values for every job, whether repeated, failed or neither."""
    p_values = {job: p for study in studies for job, p in study.p_values.items()}
    everything: list[Job | Failure] = [*jobs, *failures]
    keys = unique(key for job in everything for key in job.settings if key != "run")
    keys.sort(key=lambda key: key.endswith("_id"))
    provenance = unique(key for job in jobs for key in job.provenance)
    rows = []
    for job in everything:
        row = {"job": job.name, "experiment": job.config.get("experiment"), **job.settings}
        if isinstance(job, Job):
            row |= {"status": "finished", "p_holm": p_values.get(job), **job.provenance}
            row |= {metric: getattr(job.result, metric) for metric in METRICS}
        else:
            row |= {"status": "failed", "error": job.shared_message}
        rows.append(row)
    header = ["job", "status", "experiment", *keys, *METRICS, "p_holm", *provenance, "error"]
    return [header, *([row.get(key) for key in header] for row in rows)]


def _accuracy(job: Job) -> Number:
    return Number(job.result.accuracy, job.result.ci95)


def _gain(study: Study, job: Job) -> Number:
    return Number(job.result.gain, job.result.gain_ci95, "+.2f", study.p_values.get(job, 1) < LEVEL)


def _listing(
    study: Study, name: str, title: str, header: list[str], cells: Callable[[Job], list[Cell]]
) -> Table:
    """A row for each job that has `cells`."""
    rows = [
        [*(study.text(job, key) for key in study.keys), *numbers]
        for job in study.jobs
        if (numbers := cells(job))
    ]
    header = [*map(short, study.keys), *header]
    return Table(name, title, header, rows, len(study.keys), len(study.condition_keys))


def _grid(
    study: Study, name: str, title: str, cell: Callable[[Job], Cell], mean: str | None = None
) -> Table:
    """Methods down, episode specs across. Setups stay in blocks of rows, so no mean spans two."""
    across: list[str] = []
    for more in (["corruption", "noise"], ["shots"], ["ways"], ["queries"], ["seed"]):
        wider = [key for key in study.episode_keys if key in (*across, *more)]
        if len(study.group(study.jobs, wider)) <= MOST_COLUMNS:
            across = wider
    blocks = [key for key in study.condition_keys if key not in across]
    down = blocks + study.method_keys

    shown = [job for job in study.jobs if cell(job)]
    columns = study.group(shown, across)
    header = [study.label(jobs[0], across) or name for jobs in columns]
    rows = []
    for jobs in study.group(shown, down):
        cells = [next((cell(job) for job in jobs if job in column), "") for column in columns]
        if mean and len(columns) > 1:
            values = [each.value for each in cells if isinstance(each, Number)]
            cells.append(Number(fmean(values), style=mean) if all(cells) else "")
        rows.append([*(study.text(jobs[0], key) for key in down), *cells])
    if mean and len(columns) > 1:
        header.append("mean")
    return Table(name, title, [*map(short, down), *header], rows, len(down), len(blocks))


def _tests(study: Study) -> Table:
    def cells(job: Job) -> list[Cell]:
        if job not in study.p_values:
            return []
        shares = [100 * float(share.mean()) for share in (job.gains > 0, job.gains < 0)]
        p_value = Number(study.p_values[job], style=".3f", floor=0.001)
        return [_gain(study, job), *(Number(share, style=".1f") for share in shares), p_value]

    header = ["gain", "episodes won (%)", "episodes lost (%)", "corrected p"]
    table = _listing(study, "significance", "Significance of the gains", header, cells)
    table.notes = [captions.GAIN, captions.INTERVAL, *captions.significance_note(study)]
    return table


def _beside_published(study: Study) -> Table:
    def cells(job: Job) -> list[Cell]:
        theirs = published.published_accuracy(job)
        baseline = published.published_accuracy(job, BASELINE)
        if theirs is None or baseline is None:
            return []
        if job.is_baseline:
            return [_accuracy(job), "", theirs, ""]
        their_gain = Number(round(theirs.value - baseline.value, 2), style="+.2f")
        return [_accuracy(job), _gain(study, job), theirs, their_gain]

    header = ["accuracy (%)", "gain", "published ResNet-12 (%)", "published ResNet-12 gain"]
    table = _listing(study, "published", "Beside the paper's published figures", header, cells)
    table.notes = [published.NOTE, captions.INTERVAL, *captions.significance_note(study)]
    return table


def _settings(study: Study) -> Table:
    rows: list[list[Cell]] = []
    for job, *_ in study.group(study.jobs, ["tester"]):
        fixed = [
            f"{short(key)}={show(key, value)}"
            for key, value in job.settings.items()
            if key.startswith("tester.") and key not in ("tester.class", *study.swept[job.tester])
        ]
        if fixed:
            rows.append([job.tester, ", ".join(fixed)])
    return Table("settings", "Settings that did not vary", ["tester", "settings"], rows, labels=2)


def _failures(study: Study) -> Table:
    rows: list[list[Cell]] = [
        [failure.name, captions.failure_settings(study, failure), failure.shared_message]
        for failure in study.failures
    ]
    return Table("failed", "Failed jobs", ["job", "settings", "error"], rows, labels=3)
