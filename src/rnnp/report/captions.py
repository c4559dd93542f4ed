"""The notes beside a study's tables: what was tested, and how to read the numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from rnnp.report.entries import Entry, unique
from rnnp.report.jobs import EPISODE_KEYS, Failure
from rnnp.report.standings import Standings
from rnnp.report.statistics import LEVEL
from rnnp.report.study import NAMED_SETUP, Study, show, without


def heading(study: Study) -> list[str]:
    """Write a line for each setup, and one for the episode settings that all jobs share."""
    lines = []
    for entry, *_ in study.group(study.entries, study.setup_keys):
        named = {key: entry.settings.get(key) for key in unique([*NAMED_SETUP, *study.setup_keys])}
        known = {key: value for key, value in named.items() if value is not None}
        line = " ".join(f"{key}={show(key, value)}" for key, value in known.items())
        if missing := [key for key in ("split", "backbone", "checkpoint") if key not in known]:
            source = "a feature file; " if entry.settings["features"] == "file" else ""
            line += f" ({source}no {', no '.join(missing)})"
        lines.append(line)
    if study.entries:
        fixed = [key for key in EPISODE_KEYS if key not in study.keys]
        lines.append(study.label(study.entries[0], fixed))
    return list(filter(None, lines))


def setup_notes(study: Study) -> list[str]:
    """Say what a reader should know about the data, the weights and the testers."""
    entries = study.entries
    notes = unique(note for entry in entries for note in entry.result.subject.notes)
    notes += [*_normalization_notes(study)] or _unnormalized_note(study)
    if any(entry.result.uses_truth for entry in entries):
        notes.append("The oracle is told which labels are wrong: it is a reference, not a rival.")
    if study.retrained:
        names = listed(study.retrained)
        notes.append(f"{names} ran with different weights under one name: tester_id says which.")
    if "transductive" in study.keys:
        notes.append("A transductive tester's answer to a query depends on the other queries.")
    keys = unique([*study.condition_keys, "noise"])
    rates = unique(
        f"{entry.result.noise_realised:.0%} under {study.label(entry, keys)}"
        for entry in entries
        if _misses_its_rate(entry)
    )
    if rates:
        notes.append(f"The share of labels that came out wrong is {'; '.join(rates)}.")
    return notes


def code_note(study: Study) -> str:
    """Say which versions and commits of rnnp made the results."""
    versions = unique(
        f"version {result.version or 'unknown'}"
        + (f" at commit {commit[:10]}" if (commit := result.code.get("commit")) else "")
        + (", with uncommitted changes" if result.code.get("has_changes") else "")
        for result in (job.result for job in study.jobs)
    )
    return f"The package that ran the tests: {'; '.join(versions)}."


def reading_notes(standings: Standings, *, has_ranks: bool = False) -> list[str]:
    """Explain the signs in a table, which shows its best by rank or else in bold."""
    study = standings.study
    notes = ["± is the 95% interval over episodes drawn from these fixed classes."]
    if study.seed_counts:
        notes.append(
            f"sd is the standard deviation over {' or '.join(map(str, study.seed_counts))} "
            "training seeds. The number before it, its ± and its tests are for the seeds' mean."
        )
    if standings.gains:
        whose = standings.baseline if standings.rival else "plain NNP"
        chosen = ", at its best setting," if standings.rival_was_chosen else ""
        notes.append(f"A gain is in percentage points over {whose}{chosen} on the same episodes.")
    if any(e not in standings.gains and not standings.is_baseline(e) for e in study.entries):
        notes.append(f"There is no gain where {standings.baseline} did not run.")
    if count := len(standings.p_values):
        correction = f", Holm-corrected for {count} comparisons" if count > 1 else ""
        notes.append(f"* marks p < {LEVEL} in a paired t-test{correction}.")
    if standings.best:
        bold = "Bold marks each column's best, and an underline marks"
        marks = "Rank 1 goes to the best method, and to" if has_ranks else bold
        notes.append(f"{marks} any that a paired test cannot put behind it.")
    return notes


def failure_settings(study: Study, failure: Failure) -> str:
    """Write the settings in which a failed job differs from others, as they would be typed."""
    own = failure.settings
    if not own:
        return ""
    setups = [other.settings for other in study.failures if other.settings]
    setups += [Failure(job.folder, job.name, job.config, "").settings for job in study.jobs]
    keys = [key for key in (*NAMED_SETUP, "data.path") if len({setup[key] for setup in setups}) > 1]
    keys += [key for key in study.keys if key in (*EPISODE_KEYS, "tester", "normalize")]
    keys += [key for key in study.swept[own["tester"]] if key in own]
    typed = {key: "null" if own[key] is None else show("", own[key]) for key in keys}
    return " ".join(f"{key}={value}" for key, value in typed.items())


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _normalization_notes(study: Study) -> Iterator[str]:
    """Say which methods got normalised features, unless their names say it, and why."""
    for setup in study.group(study.entries, study.setup_keys):
        where, said = study.label(setup[0], study.setup_keys), []
        choices = (entry.result.normalization for entry in setup)
        if places := unique(choice["chosen_on"] for choice in choices if choice):
            said.append(f"Each tester has its better normalisation, chosen on {listed(places)}.")
        names = []
        for row in study.rows(setup):
            normalised = [job.result.normalized for entry in row for job in entry.jobs]
            is_in_its_name = not row[0].result.normalization and study.label(row[0], ["normalize"])
            if any(normalised) and not is_in_its_name:
                name = study.method(row[0], without(study.method_keys, "normalize"))
                names.append(name if all(normalised) else f"{name} in some jobs")
        if names or places:
            said.append(f"The features are normalised for {listed(names or ['none'])}.")
            yield " ".join([f"{where}:", *said] if where else said)


def _unnormalized_note(study: Study) -> list[str]:
    """Warn that a comparison on raw features may flatter a tester. FEAT can have no others."""
    entries = [entry for entry in study.entries if entry.settings.get("model") != "feat"]
    if "tester" not in study.keys or "normalize" in study.keys or not entries:
        return []
    return ["No features are normalised, as in the paper. With normalize=best, a lead may shrink."]


def _misses_its_rate(entry: Entry) -> bool:
    """Tell whether the share of wrong labels is over a point from `noise`, and not by chance."""
    rates = entry.scores("noise")[0]
    slack = max(0.01, 4 * rates.std() / np.sqrt(len(rates)))
    missed = abs(rates.mean() - entry.settings["noise"]) > slack
    return bool(missed) and not entry.result.uses_given_labels
