"""The sentences that open a report: which method wins, by how much, and what is left out."""

from collections.abc import Iterator

from rnnp.report.captions import listed
from rnnp.report.entries import Entry, unique
from rnnp.report.standings import Standings
from rnnp.report.statistics import estimate

MOST_NAMED = 4


def verdicts(standings: Standings) -> list[str]:
    """Write a paragraph on the failed jobs, if there are any, and then one on each contest."""
    study, lines = standings.study, []
    if failed := len(study.failures):
        testers = unique(job.settings["tester"] for job in study.failures if job.config)
        count = f"{failed} of {failed + len(study.jobs)} jobs failed or did not finish"
        lines.append(f"{count}, for {listed(testers)}." if testers else f"{count}.")
    for contest in study.contests:
        shared = standings.shared(contest)
        if best := next(iter(standings.means(shared)), None):
            row = next(row for row in study.rows(shared) if best in row)
            where = study.label(best, study.contest_keys)
            said = [*_claim(standings, shared, row), *_caveats(standings, contest, shared, best)]
            lines.append(" ".join([f"{where}:", *said] if where else said))
    return lines


def best_settings(standings: Standings) -> list[str]:
    """Name each tester's best settings, if validation classes compared several testers."""
    study, lines = standings.study, []
    for contest in study.contests if study.on_validation else []:
        shared, families = set(standings.shared(contest)), study.group(contest, study.family_keys)
        for own in families if len(families) > 1 else []:
            if leaders := standings.leaders([*shared.intersection(own)] or standings.shared(own)):
                where = study.label(own[0], study.contest_keys)
                whose = ", ".join(filter(None, [study.method(own[0], study.family_keys), where]))
                names = [f"({study.label(entry, study.tuned_keys)})" for entry in leaders]
                tie = " tie" if len(names) > 1 else ""
                lines.append(f"Best settings of {whose}: {_first_few(names)}{tie}.")
    return lines


def _claim(standings: Standings, shared: list[Entry], row: list[Entry]) -> Iterator[str]:
    """Say who leads, and by how much. `row` holds the best method's entries."""
    study, baseline = standings.study, standings.baseline
    means, leaders = standings.means(shared), [*standings.leaders(shared)]
    best, *others = means
    score = " to ".join(unique(f"{means[entry].mean():.2f}%" for entry in [*leaders[-1:], best]))
    score += f" on average over {len(row)} conditions" if len(row) > 1 else ""
    gain = standings.gain(*row) if all(entry in standings.gains for entry in row) else None
    claim = ("scores", "is the most accurate, at", "tie for the best accuracy, at")
    names = _first_few([study.method(entry) for entry in leaders or [best]])
    # Every job also scores NNP, so the baseline can be ahead even if it has no row of its own.
    aside = f"{baseline} is ahead of all these. Of them, " if gain and gain.value < 0 else ""
    yield f"{aside if leaders else ''}{names} {claim[min(len(leaders), 2)]} {score}."

    margins = [f"{gain} points over {baseline}"] if gain else []
    if others and not standings.is_baseline(others[0]):
        lead = estimate((means[best] - means[others[0]])[None], "+.2f")
        place = "" if gain and gain.value < lead.value else ", the next best"
        margins.insert(0, f"{lead} points over {study.method(others[0])}{place}")
    if margins:
        whose = f"The gain of {study.method(best)}" if len(leaders) > 1 else "Its gain"
        yield f"{whose} is {', and '.join(margins)}."


def _caveats(
    standings: Standings, contest: list[Entry], shared: list[Entry], best: Entry
) -> Iterator[str]:
    """Say where the `best` method loses, and which conditions and methods the claim leaves out."""
    study, ranked = standings.study, standings.means(shared).keys()
    row = next({*row} for row in study.rows(contest) if best in row)
    defeats: dict[str, list[str]] = {}
    unshared = []
    for own in study.conditions(contest):
        where, ahead = study.label(own[0], study.episode_keys), [*standings.leaders(own)]
        unshared += [] if own[0] in shared else [where]
        if ahead and row.intersection(own) and row.isdisjoint(ahead):
            defeats.setdefault(study.method(ahead[0]), []).append(where)
    if defeats:
        clauses = [f"by {rival} under {_conditions(where)}" for rival, where in defeats.items()]
        yield f"It is beaten {_first_few(clauses)}."
    if unshared:
        yield f"The ranking leaves out {_conditions(unshared)}, which not every method ran."
    unranked, held = [], []
    for family in study.group([e for e in contest if not e.result.uses_truth], study.family_keys):
        name = study.method(family[0], study.family_keys)
        rows = study.rows(standings.contenders.intersection(family))
        if any(ranked.isdisjoint(own) for own in rows):
            unranked.append(name if ranked.isdisjoint(family) else f"some settings of {name}")
        if not standings.contenders.issuperset(family):
            held += [study.method(own[0]) for own in rows]
    if unranked:
        yield f"Too few conditions are shared to rank {listed(unranked)}."
    if held:
        yield (
            f"Of the swept settings, the ranking takes only {listed(held)}, since test "
            "classes must not choose among them: to find the best, use split=val."
        )


def _conditions(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} conditions"


def _first_few(names: list[str]) -> str:
    rest = names[MOST_NAMED - 1 :]
    return listed([*names[: MOST_NAMED - 1], f"{len(rest)} more"] if len(rest) > 1 else names)
