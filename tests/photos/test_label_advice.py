import numpy as np
import pytest

from rnnp import FewShotClassifier
from rnnp.labels.record import Record
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.labelling.advice import advise

CLASSES = ["ant", "bee", "cod", "doe"]
TRUTH = np.arange(200) % 4
CENTRES = np.random.default_rng(0).normal(size=(4, 48)).astype("f")


def advice_for(labelled, noise=1.0, classes=CLASSES, descriptions=None):
    features = CENTRES[TRUTH] + noise * np.random.default_rng(1).normal(size=(200, 48)).astype("f")
    records = [
        Record(CLASSES[c], checked=True) if n in labelled else Record() for n, c in enumerate(TRUTH)
    ]
    examples = ExampleSet.of_features(features, records)
    return advise(examples, FewShotClassifier(descriptions=descriptions), classes)


@pytest.mark.parametrize("labelled", [[], [0], [0, 1], range(12), range(200)])
def test_the_queue_holds_each_undecided_photo_once(labelled):
    assert sorted(advice_for(labelled).queue) == sorted({*range(200)} - {*labelled})


def test_with_no_names_the_first_questions_are_one_of_each_kind():
    advice = advice_for([], classes=[])
    assert not advice.chances.any()
    assert sorted(TRUTH[advice.queue[:4]]) == [0, 1, 2, 3]


@pytest.mark.parametrize("labelled", [[], [0, 1]])
def test_names_guess_and_seek_the_classes_that_have_no_example(labelled):
    advice = advice_for(labelled, descriptions=dict(zip(CLASSES, CENTRES, strict=True)))
    assert (advice.chances.argmax(1) == TRUTH)[2:].all()
    assert sorted(TRUTH[advice.queue[: 4 - len(labelled)]]) == [0, 1, 2, 3][len(labelled) :]


def test_a_kind_that_nobody_has_named_is_soon_asked_about():
    advice = advice_for(np.flatnonzero(TRUTH < 3)[:15], noise=0.6, classes=CLASSES[:3])
    assert 3 in TRUTH[advice.queue[:5]]


@pytest.mark.parametrize("noise", [0.3, 2.0, 3.0])
def test_the_estimate_follows_the_mistakes(noise):
    advice = advice_for(range(20), noise)
    mistakes = (advice.chances.argmax(1) != TRUTH)[20:].sum()
    assert advice.wrong.sum() == pytest.approx(mistakes, abs=3, rel=0.5)
