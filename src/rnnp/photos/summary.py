"""Saying how good a model is, for the terminal and for the review page."""

from collections import Counter

from rnnp.errors import some
from rnnp.estimator.cross_validation import FEWEST_TO_JUDGE, Scores
from rnnp.photos.findings import Audit
from rnnp.photos.review.static_page import Summary

MOST_NAMED = 10


def summarise(audit: Audit) -> Summary:
    """Return a row for each class, the cross-validated accuracy, and any warnings."""
    fitted, scores, classes, noun = audit.classifier, audit.scores, audit.classes, audit.noun
    labels = fitted.classes_[fitted.given_]
    photos = Counter(labels)
    groups = Counter(label for label, _ in set(zip(labels, fitted.groups_, strict=True)))
    recall = scores.recall if scores else {}
    columns = {
        "class": classes,
        f"{noun}s": [f"{photos[name]:,}" for name in classes],
        "distinct": [f"{groups[name]:,}" for name in classes],
        "recall": [f"{recall[name]:.0%}" if name in recall else "-" for name in classes],
    }
    sentences = []
    if scores:
        sentences += [
            f"Cross-validated accuracy: {accuracy_in_words(scores)}.",
            "That is agreement with your labels, so a wrong label counts against a right answer.",
        ]
    sentences += _wrong_labels(audit, groups)
    if all(photos[name] == groups[name] for name in classes):
        del columns["distinct"]
    else:
        group = "A burst" if audit.parts.encoder.has_backbone else "A group"
        sentences.append(f"{group}, or the copies of a {noun}, count as one distinct {noun}.")
    warnings = _misnamed(audit) + _inseparable(audit)
    if small := [name for name in classes if groups[name] < FEWEST_TO_JUDGE]:
        warnings.append(
            f"Too small to judge, with under {FEWEST_TO_JUDGE} distinct {noun}s: "
            f"{some(small, MOST_NAMED)}. Add {noun}s."
        )
    return Summary(sentences, warnings, [*columns], [*zip(*columns.values(), strict=True)])


def accuracy_in_words(scores: Scores) -> str:
    low, high = scores.interval
    return f"{scores.accuracy:.1%} of {scores.total:,} (95% interval: {low:.1%} to {high:.1%})"


def _wrong_labels(audit: Audit, groups: Counter[str]) -> list[str]:
    """Count the unchecked labels that are probably wrong. A class's only label can't be judged."""
    judged = [each for each in audit.examples if not each.checked and groups[each.label] > 1]
    if not (judged and audit.classifier.beliefs_.are_chances):
        return []
    wrong = round(sum(1 - example.label_quality for example in judged))
    count = f"{wrong:,} of the {len(judged):,} unchecked labels"
    if audit.classifier.has_trials_:
        return [f"Going by your checks, about {count} are wrong."]
    if not wrong:
        return ["No label looks wrong. Only checking some can reveal mistakes that look right."]
    return [f"At least {count} are probably wrong. Checking some reveals mistakes that look right."]


def _misnamed(audit: Audit) -> list[str]:
    return [
        f"The photos of {name} look more like {other}: check whether their names are mixed up."
        if other
        else f"The photos of {name} don't look like that name: correct it, or if it is right, say "
        f'what it means with --describe "{name}=WORDS".'
        for name, other in audit.misnamed.items()
    ]


def _inseparable(audit: Audit) -> list[str]:
    """Return a warning, with its evidence, for each pair of classes that seem to be one."""
    pairs, scores = {}, audit.scores or Scores(Counter())
    noun, scored = audit.noun, scores.sizes
    for first, second in scores.inseparable:
        swapped = scores.counts[first, second] + scores.counts[second, first]
        total = scored[first] + scored[second]
        pairs[first, second] = f"{swapped:,} of their {total:,} {noun}s were taken for the other"
    # Copies are scored under only one of their labels, so the scores miss a folder that was copied.
    sizes = Counter(example.label for example in audit.examples)
    twins = Counter((each.label, each.twin.label) for each in audit.examples if each.twin)
    for pair, count in twins.items():
        if 2 * count > sizes[pair[0]] >= FEWEST_TO_JUDGE:
            pairs[min(pair), max(pair)] = f"{count:,} {noun}s are in both"
    warnings = [
        f"{first} and {second} can't be told apart ({evidence}): if they are one class, merge them."
        for (first, second), evidence in sorted(pairs.items())[:MOST_NAMED]
    ]
    if len(pairs) > MOST_NAMED:
        warnings.append(f"Nor can {len(pairs) - MOST_NAMED:,} more pairs.")
    return warnings
