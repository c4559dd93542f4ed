"""A promise through the commands, and classifiers that are saved or exported."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from sklearn.base import clone

import rnnp as library
from photo_support import COLOURS, TINY, read_rows, save_photo
from rnnp import FewShotClassifier
from rnnp.errors import InputError
from rnnp.testers import NNP
from rnnp.testers.hybrids import Gaussian
from support import blobs, rnnp

FEATURES, LABELS = blobs(classes=5, per_class=200, noise=1.1)
WORDS, ROWS = np.array(["ant", "bee", "cod", "doe", "_none"])[LABELS], np.arange(len(LABELS))
EXAMPLES, SAMPLE = (ROWS % 20 == 0) & (LABELS < 4), ROWS % 2 == 1


class Mine(NNP):
    pass


@pytest.fixture
def promised(here, capsys):
    """`p` is the model `m` with a promise, from a sample that also holds m's own examples."""
    for name, rows in ("known", EXAMPLES), ("sample", SAMPLE | EXAMPLES), ("new", ROWS % 10 == 2):
        np.savez(name, features=FEATURES[rows], labels=WORDS[rows])
    library.fit_photos("known.npz", "m")
    assert rnnp("calibrate", "m", "sample.npz", "--max-error", "10%", "-o", "p") == 0
    return library.load("p").classifier


def test_the_command_makes_the_librarys_promise_and_says_what_it_means(promised, capsys):
    own = library.load("m").classifier
    assert own.promise_ is None
    expected = own.calibrate(FEATURES[SAMPLE], WORDS[SAMPLE], 0.1).promise_
    assert promised.promise_ == pytest.approx(expected)
    out, err = capsys.readouterr()
    assert "At most 10% of the sure answers are wrong" in out
    assert "only for rows like those of the sample" in out
    assert "Left out 40 of the sample (the model was fitted on it)" in err
    assert rnnp("fit", "p", "-o", "again") == 0
    assert "drops the promised error rate" in capsys.readouterr().err
    assert library.load("again").classifier.promise_ is None


def test_predict_score_and_the_onnx_file_follow_the_promise(promised, capsys):
    new, words = FEATURES[ROWS % 10 == 2], WORDS[ROWS % 10 == 2]
    sure = promised.is_sure(new)
    assert (sure != library.load("m").classifier.is_sure(new)).any()
    assert rnnp("predict", "p", "new.npz", "-o", "p.csv") == 0
    assert [row["sure"] == "True" for row in read_rows(Path("p.csv"))] == [*sure]

    scores, is_wrong = library.score_photos("p", "new.npz"), promised.predict(new) != words
    assert scores.sure[1:] == (sure.mean(), is_wrong[sure].mean())
    confidence = promised.predict_proba(new).max(1) * promised.familiarity(new)
    for cut, count in zip(scores.cuts, (25, 50, 75), strict=False):
        assert cut[1:] == (count / 100, is_wrong[np.argsort(-confidence)[:count]].mean())
    assert rnnp("score", "p", "new.npz") == 0
    line = f"sure {promised.threshold:.4f} {sure.mean():.1%} {is_wrong[sure].mean():.1%}"
    assert line in " ".join(capsys.readouterr().out.split())

    assert rnnp("export", "p", "-o", "p.onnx") == 0
    session = onnxruntime.InferenceSession("p.onnx")
    chances, familiarity, classes, exported = session.run(
        None, {"features": np.r_[new, 0 * new[:1]]}
    )
    assert [*exported] == [*sure, False]
    assert [*classes[chances[:-1].argmax(1)]] == [*promised.predict(new)]
    assert [*chances[-1], familiarity[-1]] == [0] * 5
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["promise"]) == promised.promise_._asdict()


def test_groups_leave_the_mix_of_a_sample_as_it_is(promised):
    features, labels = blobs(classes=5, per_class=3000, noise=1.1)
    rows = np.flatnonzero((labels == 4) | (np.arange(len(labels)) % 4 == 1))[::2]
    sample = {"features": features[rows], "labels": WORDS[::200][labels[rows]]}
    np.savez("plain", **sample)
    np.savez("users", **sample, groups=np.arange(len(rows)) % 150)
    plain, users = (library.score_photos("m", f"{name}.npz") for name in ("plain", "users"))
    assert (users.counts, users.cuts) == (plain.counts, plain.cuts)
    for scores, size in (plain, 1500), (users, 150):
        expected = binomtest(round(scores.accuracy * size), size).proportion_ci(method="wilson")
        assert scores.interval == pytest.approx(tuple(expected), abs=1 / size)
    model = library.calibrate_photos("m", "users.npz", max_error=0.3)
    assert library.score_photos(model, "plain.npz").sure.error < 0.3


def test_a_group_is_one_trial_however_many_classes_it_spans(promised):
    np.savez("few", features=FEATURES[SAMPLE], labels=WORDS[SAMPLE], groups=np.arange(500) % 20)
    with pytest.raises(InputError, match=r"sample of 500, worth 20 .* takes 29"):
        library.calibrate_photos("m", "few.npz", max_error=0.1)


def test_a_mistake_that_repeats_counts_each_time(promised):
    is_sure_mistake = promised.is_sure(FEATURES) & (promised.predict(FEATURES) != WORDS) & SAMPLE
    confidence = promised.predict_proba(FEATURES).max(1) * promised.familiarity(FEATURES)
    worst = np.where(is_sure_mistake, confidence, 1).argmin()
    rows = np.r_[ROWS[SAMPLE], [worst] * 50]
    np.savez("often", features=FEATURES[rows], labels=WORDS[rows])
    assert library.score_photos("p", "often.npz").sure.error > 0.1
    model = library.calibrate_photos("m", "often.npz", max_error=0.1)
    assert not model.classifier.is_sure(FEATURES[[worst]])


def test_calibrate_warns_of_unchecked_rows_and_of_unknown_classes(promised, capsys):
    words = np.where(ROWS < 20, "", np.where(ROWS > 989, "eel", WORDS))
    np.savez("partly", features=FEATURES[SAMPLE], labels=words[SAMPLE])
    library.calibrate_photos("m", "partly.npz", max_error=0.2)
    err = capsys.readouterr().err
    assert "Left out 10 of the sample (no label). If those were left out for being hard" in err
    assert "Took 5 of the sample for strangers (the model has no such class)" in err


def test_bad_calibrations_get_one_line_and_write_nothing(promised, capsys):
    capsys.readouterr()
    for command, message in {
        "m new.npz -o x": "That takes 149",
        "m new.npz --max-error 5 -o x": "such as 2%",
        "m known.npz -o x": "fitted on all",
        "m sample.npz -o m --overwrite": "is the model",
        "m sample.npz -o p": "--overwrite",
    }.items():
        assert rnnp("calibrate", *command.split()) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert not Path("x").exists()


@pytest.mark.usefixtures("coloured_photos")
def test_the_pile_and_copies_under_any_label_do_not_count(here, capsys):
    save_photo(here / "photos/loose.png", "red", 50)
    for colour in COLOURS:
        for seed in range(10, 14):
            save_photo(here / f"sample/{colour}/{seed}.png", colour, seed)
    shutil.copy("photos/loose.png", "sample/red/pile.png")
    Image.open("photos/red/green-6.png").save("sample/green/mended.jpg", quality=100, subsampling=0)
    assert rnnp("fit", "photos", "-o", "m", *TINY) == 0
    assert library.calibrate_photos("m", "sample", max_error=0.5).classifier.promise_[2] == 12
    assert "fitted on a copy of it" in capsys.readouterr().err


@pytest.mark.usefixtures("coloured_photos")
def test_sort_follows_the_sure_column_unless_told_a_confidence():
    rows = ["path,label,confidence,familiarity,sure", "new/blue.jpg,a,0.9,1,False"]
    Path("t.csv").write_text("\n".join([*rows, "new/green.webp,b,0.6,1,True"]))
    assert library.sort_photos("t.csv", "sure").sizes == {"_doubtful": 1, "b": 1}
    assert library.sort_photos("t.csv", "own", min_confidence=0.7).sizes == {"_doubtful": 1, "a": 1}


def test_the_classifier_and_its_onnx_file_answer_the_pile_as_the_fit_did(here):
    pile = FEATURES[2::10]
    model = FewShotClassifier().fit(FEATURES[EXAMPLES], LABELS[EXAMPLES], unlabelled=pile)
    rounded = pile.astype(np.float16)
    np.testing.assert_allclose(model.predict_proba(rounded), model.unlabelled_proba_, atol=1e-6)
    library.export_model(model, "m.onnx")
    (chances,) = onnxruntime.InferenceSession("m.onnx").run(["confidence"], {"features": pile})
    expected = model.unlabelled_proba_ * model.familiarity(pile)[:, None]
    np.testing.assert_allclose(chances, expected, atol=1e-4)


def test_a_float64_classifier_with_the_papers_tester_is_exported(here):
    model = FewShotClassifier("rnnp").fit(FEATURES[EXAMPLES].astype(float), LABELS[EXAMPLES])
    library.save(model, "m")
    assert rnnp("export", "m", "-o", "m.onnx") == 0
    (chances,) = onnxruntime.InferenceSession("m.onnx").run(["confidence"], {"features": FEATURES})
    expected = model.predict_proba(FEATURES) * model.familiarity(FEATURES)[:, None]
    np.testing.assert_allclose(chances, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"views": [4, 12], "descriptions": {"ant": FEATURES[0, 4:]}}, WORDS),
        ({"tester_params": {"most_at_once": np.int64(20)}}, np.where(ROWS % 60, LABELS + 5, -1)),
        ({"tester": "rnnp", "tester_params": {"alpha": 0.7}}, LABELS > 1),
        ({"tester": Mine, "adapter": torch.nn.PReLU(init=0.9)}, WORDS.astype(object)),
    ],
)
def test_a_loaded_classifier_is_the_one_that_was_saved(here, settings, labels):
    frame = pd.DataFrame(FEATURES.astype(float)).add_prefix("x")
    more = {"checked": ROWS[EXAMPLES] < 50, "strangers": frame[-5:], "unlabelled": frame[2::50]}
    model = FewShotClassifier(**settings).fit(frame[EXAMPLES], labels[EXAMPLES], **more)
    library.save(model.calibrate(frame[SAMPLE], labels[SAMPLE], 0.5), "m")
    adapter = torch.nn.PReLU() if "adapter" in settings else None
    loaded = library.load("m", adapter=adapter)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.promise_ == model.promise_
    for ask in "predict", "predict_proba", "familiarity", "is_sure", "neighbours":
        ours, theirs = (getattr(each, ask)(frame) for each in (loaded, model))
        np.testing.assert_array_equal(ours, theirs, strict=True)
    again = clone(loaded).fit(frame[EXAMPLES], labels[EXAMPLES], **more)
    np.testing.assert_allclose(again.predict_proba(frame), model.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize("later", [{"tester": "nnp"}, {"tester_params": {"alpha": 0.1}}])
def test_a_classifier_is_saved_as_it_was_fitted_whatever_was_set_since(here, later):
    model = FewShotClassifier("rnnp", {"alpha": 0.7}).fit(FEATURES[EXAMPLES], LABELS[EXAMPLES])
    library.save(model.set_params(**later), "m")
    loaded = library.load("m")
    assert (loaded.tester, loaded.tester_params) == ("rnnp", {"alpha": 0.7})
    np.testing.assert_array_equal(loaded.predict_proba(FEATURES), model.predict_proba(FEATURES))


def test_what_cannot_be_saved_or_loaded_is_refused(here, capsys):
    def fitted(*arguments, **settings):
        return FewShotClassifier(*arguments, **settings).fit(FEATURES[EXAMPLES], WORDS[EXAMPLES])

    library.save(fitted("nnp", adapter=torch.nn.Identity()), "m")
    Path("damaged").write_bytes(Path("m").read_bytes().replace(FEATURES[0].tobytes(), bytes(64)))
    for attempt, message in {
        lambda: library.save(fitted("rnnp", {"hybrids": Gaussian()}), "x"): "Gaussian can't be",
        lambda: library.save(fitted(lambda: NNP()), "x"): "a name or a class",
        lambda: library.save(fitted("nnp"), "m"): "exists",
        lambda: library.load("m"): "a module of the same shape",
        lambda: library.load("damaged"): "is damaged",
        lambda: library.load("x"): "no model at x",
        lambda: library.predict_photos("m", b""): "rnnp.load",
        lambda: library.predict_photos(fitted("nnp"), b""): "is not a PhotoModel",
        lambda: library.export_model([], "x"): "A list is not a model",
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()
    assert not Path("x").exists()
