"""Answering a task's queries from all its evidence, and from each other where that is allowed."""

from dataclasses import replace

from rnnp.episode import Prediction, Task, Tester
from rnnp.testers.evidence.combining import fit_with_evidence
from rnnp.testers.sieve import Sieve


class TransductiveSieve(Sieve):
    """Sieve with the queries as its unlabelled pile, so that their answers depend on each other.

    It doesn't assume that the classes have equal numbers of queries. `fit_head` is plain Sieve's.
    """

    transductive = True

    def forward(self, task: Task) -> Prediction:
        informed = fit_with_evidence(self, replace(task, unlabelled=task.query), only_members=True)
        assert informed.unlabelled_logits is not None
        quality = informed.label_quality(task.labels)
        return Prediction(informed.unlabelled_logits, informed.support_logits, quality)


def predict_with_evidence(tester: Tester, task: Task) -> Prediction:
    """Answer as `tester(task)` does, but from the task's views, descriptions and pile too."""
    if not task.has_evidence or tester.reads_evidence or isinstance(tester, TransductiveSieve):
        return tester(task)
    informed = fit_with_evidence(tester, task)
    quality = informed.label_quality(task.labels)
    return Prediction(informed.logits(task.query), informed.support_logits, quality)
