"""The headings above a study's tables, and the notes under them."""

from rnnp.report.jobs import EPISODE_KEYS, Failure, Job
from rnnp.report.statistics import LEVEL
from rnnp.report.study import NAMED_SETUP, Study, show, unique

INTERVAL = "± is the 95% interval over episodes drawn from these fixed classes."
GAIN = "Gain is in points over plain NNP on the same episodes."


def heading(study: Study) -> list[str]:
    """A line for each setup, and one for the episode settings that all jobs share."""
    lines = []
    for job, *_ in study.group(study.jobs, study.setup_keys):
        named = {key: job.settings.get(key) for key in unique([*NAMED_SETUP, *study.setup_keys])}
        known = {key: value for key, value in named.items() if value is not None}
        line = " ".join(f"{key}={show(key, value)}" for key, value in known.items())
        if missing := [key for key in ("split", "backbone", "checkpoint") if key not in known]:
            source = "a feature file; " if job.settings["features"] == "file" else ""
            line += f" ({source}no {', no '.join(missing)})"
        lines.append(line)
    if study.jobs:
        job = min(study.jobs, key=lambda job: job.result.uses_given_labels)
        fixed = [key for key in (*EPISODE_KEYS, "normalize") if key not in study.keys]
        lines.append(study.label(job, fixed))
    return list(filter(None, lines))


def setup_notes(study: Study) -> list[str]:
    notes = unique(note for job in study.jobs for note in job.result.subject.notes)
    if any(job.result.uses_truth for job in study.jobs):
        notes.append("The oracle is told which labels are wrong: it is a reference, not a rival.")
    return notes


def significance_note(study: Study) -> list[str]:
    if not study.p_values:
        return []
    count = len(study.p_values)
    correction = f", Holm-corrected for {count} comparisons" if count > 1 else ""
    return [f"* marks p < {LEVEL} in a paired t-test{correction}."]


def best_settings(study: Study) -> list[str]:
    """The best of each tester's swept settings. Only validation classes may choose one."""
    swept = [job for job in study.jobs if study.swept[job.tester]]
    on_validation = [job for job in swept if job.on_validation]
    whose = [key for key in study.method_keys if key in ("tester", "normalize")]
    lines = []
    for jobs in study.group(on_validation, [*study.setup_keys, *whose]):
        conditions = study.group(jobs, study.episode_keys)
        for own in conditions:
            where = study.label(own[0], [*whose, *study.condition_keys])
            lines += _best(study, where, study.group(own, study.setting_keys))
        candidates = study.group(jobs, study.setting_keys)
        if len(conditions) > 1 and all(len(own) == len(conditions) for own in candidates):
            where = study.label(jobs[0], [*whose, *study.setup_keys])
            lines += _best(study, f"{where}, on average", candidates)
    if len(on_validation) < len(swept):
        lines.append("No best setting is named from what may be test classes: use split=val.")
    return lines


def _best(study: Study, where: str, candidates: list[list[Job]]) -> list[str]:
    if len(candidates) < 2:
        return []
    best = max(candidates, key=lambda jobs: sum(job.result.accuracy for job in jobs))
    return [f"Best on validation classes ({where}): {study.label(best[0], study.setting_keys)}."]


def failure_settings(study: Study, failure: Failure) -> str:
    """What set this job apart from the others, as it would be typed."""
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
