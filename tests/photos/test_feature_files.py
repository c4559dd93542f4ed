"""The commands on feature files, in place of photos."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
import torch

from photo_support import TINY, read_rows
from rnnp import (
    FewShotClassifier,
    PhotoModel,
    audit_photos,
    fit_photos,
    predict_photos,
    score_photos,
)
from rnnp.data.features import read_features
from rnnp.errors import InputError
from rnnp.labels.feature_columns import read_records
from rnnp.photos.findings import count_of
from rnnp.testers import NNP
from support import blobs, rnnp

FEATURES, TRUTH = blobs(classes=3, per_class=12, noise=0.4)
NAMES = np.array(["ant", "bee", "cat"])
LABELS = NAMES[np.r_[1, TRUTH[1:]]]  # The first is wrong.
IDS = [f"{row}.wav" for row in range(36)]
NEW = FEATURES + np.random.default_rng(1).normal(0, 0.3, FEATURES.shape)
QUICK = {"tester": "nnp"}


@pytest.fixture(autouse=True)
def _files(here):
    save("known.npz")
    np.savez("new.npz", features=NEW)


def save(name, **arrays):
    np.savez(name, **{"features": FEATURES, "labels": LABELS} | arrays)
    return name


def test_the_commands_answer_as_the_classifier_does(capsys):
    texts = ['=1+1, "so"\nit goes', *map(str, range(35))]
    save("known.npz", ids=IDS, texts=texts, unused=np.array([{}]))
    assert rnnp("audit", "known.npz", "-o", "out") == 0
    assert "36 rows in 3 classes: 1 flagged" in capsys.readouterr().err
    first = read_rows(Path("out/labels.csv"))[0]
    assert [*first.values()][:4] == ["0.wav", f"'{texts[0]}", "bee", "ant"]

    assert rnnp("fit", "known.npz", "out/labels.csv", "-o", "m") == 0
    assert rnnp("predict", "m", "new.npz", "-o", "new.csv", "--review", "new.html") == 0
    rows, direct = read_rows(Path("new.csv")), FewShotClassifier().fit(FEATURES, LABELS)
    assert [(int(row["id"]), row["label"]) for row in rows] == [*enumerate(NAMES[TRUTH])]
    expected = direct.predict_proba(NEW).max(1) * direct.familiarity(NEW)
    assert [float(row["confidence"]) for row in rows] == pytest.approx(expected, abs=1e-3)

    capsys.readouterr()
    assert rnnp("predict", "m", "known.npz") == 0
    header, line, *_ = capsys.readouterr().out.splitlines()
    assert (header.index("label"), header.split()[:2]) == (line.index("ant"), ["id", "text"])


@pytest.mark.parametrize(
    "arrays",
    [
        {"labels": TRUTH},
        {"labels": TRUTH[:, None].astype("u1"), "features": FEATURES.astype("f2")},
        {"labels": TRUTH.astype(float), "features": np.asfortranarray(FEATURES, "f8")},
        {"labels": TRUTH.astype("S1"), "files": IDS},
        {"labels": np.zeros(36), "given_labels": TRUTH},
    ],
)
def test_each_way_to_save_a_file_gives_the_same_model(arrays):
    model = fit_photos(save("other.npz", **arrays), **QUICK)
    assert [int(answer.labels[0]) for answer in predict_photos(model, "new.npz")] == [*TRUTH]


def test_a_file_may_hold_a_pile_strangers_checks_groups_and_views():
    labels, checked, groups = LABELS.astype("U9"), np.zeros(36, bool), np.arange(36)
    labels[1:5], checked[[0, 4]], groups[[12, 13, 24]] = ["", "nan", "_none", ""], True, 12
    save("known.npz", labels=labels, checked=checked, groups=groups, views=[10, 6])
    audit = audit_photos("known.npz", "out")
    assert (len(audit.unlabelled), len(audit.strangers), len(audit.skipped)) == (2, 1, 1)
    assert audit.classifier.views == [10, 6]
    assert [(each.id, each.flagged) for each in audit.examples if each.checked] == [("0", False)]
    group = {example.id: example.group for example in audit.examples}
    assert group["12"] == group["13"] != group["24"]
    guessed = [row for row in read_rows(Path("out/labels.csv")) if row["note"] == "no label"]
    assert [row["suggested_label"] for row in guessed] == ["ant", "ant"]


def test_a_row_that_is_there_twice_under_two_labels_is_flagged():
    save("known.npz", features=FEATURES[[*range(36), 5]], labels=[*NAMES[TRUTH], "cat"])
    audit_photos("known.npz", "out", **QUICK)
    notes = {row["id"]: row["note"] for row in read_rows(Path("out/labels.csv")) if row["note"]}
    assert notes == {"5": "same row as 36 (cat)", "36": "same row as 5 (ant)"}


def test_corrections_follow_the_ids_and_stay_in_the_model(capsys):
    save("known.npz", features=FEATURES[::-1], labels=LABELS[::-1], ids=IDS[::-1])
    Path("t.csv").write_text("id,label,checked\n0.wav,cat,x\n1.wav,,x\ngone,ant,x")
    assert not audit_photos(["known.npz", "t.csv"], **QUICK).flagged
    assert "Left out gone of t.csv" in capsys.readouterr().err
    fit_photos(["known.npz", "t.csv"], "m", **QUICK)
    again = fit_photos(["m", "known.npz", "new.npz"])
    assert (len(again.classifier.given_), len(again.classifier.unlabelled_)) == (35, 36)
    *_, dropped, corrected = predict_photos(again, "known.npz")
    assert (corrected.id, corrected.labels, corrected.confidences) == ("0.wav", ("cat",), (1,))
    assert (dropped.id, dropped.labels) == ("1.wav", ())


@pytest.fixture
def corrections():
    """An audit's table, in which a person made row 2 a cat and dropped row 3."""
    audit_photos("known.npz", "out", **QUICK)
    rows = {row["id"]: row for row in read_rows(Path("out/labels.csv"))}
    rows["2"] |= {"label": "cat", "checked": "x"}
    rows["3"] |= {"label": "", "checked": "x"}
    lines = [rows["0"].keys(), *(row.values() for row in rows.values())]
    Path("t.csv").write_text("\n".join(map(",".join, lines)))
    return "t.csv"


@pytest.mark.parametrize("ids", [{}, {"ids": np.arange(35)}, {"ids": np.arange(35) + 1}])
def test_corrections_follow_numbered_rows_that_moved(corrections, ids, capsys):
    kept = np.arange(35)[::-1]
    save("known.npz", features=FEATURES[kept], labels=LABELS[kept], **ids)
    expected = np.r_[LABELS[:2], ["cat", ""], LABELS[4:]][kept]
    assert [*fit_photos(["known.npz", corrections], **QUICK).examples.labels] == [*expected]
    assert "Left out 35 of t.csv" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["{}", "{:03}", "row_{}", "10{:02}"])
def test_corrections_follow_rows_that_were_numbered_again(name):
    ids = [name.format(number + 1) for number in range(36)]
    audit_photos(save("known.npz", ids=ids), "out", **QUICK)
    save("known.npz", features=FEATURES[::-1], labels=[""] * 36, ids=ids)
    assert [*fit_photos(["known.npz", "out/labels.csv"], **QUICK).examples.labels] == [
        *LABELS[::-1]
    ]
    with pytest.raises(InputError, match="made from other features"):
        fit_photos([save("known.npz", features=NEW, ids=ids), "out/labels.csv"])


def test_ids_that_skip_numbers_outlast_embedding_again_and_may_be_numbered_again():
    ids = np.arange(36) * 2
    audit_photos(save("known.npz", ids=ids), "out", **QUICK)
    for arrays in {"features": NEW, "ids": ids}, {"ids": ids[::-1]}, {}:
        sources = save("known.npz", labels=[""] * 36, **arrays), "out/labels.csv"
        assert [*fit_photos(sources, **QUICK).examples.labels] == [*LABELS]


def test_corrections_find_their_file_among_several_and_fit_no_other(corrections):
    audit = audit_photos(["new.npz", "known.npz", corrections], **QUICK)
    assert [(e.id, e.label) for e in audit.examples if e.checked] == [("known.npz:2", "cat")]
    with pytest.raises(InputError, match="made from other features"):
        fit_photos(["new.npz", corrections])


def test_copies_of_a_row_keep_their_own_labels_through_a_table():
    save("known.npz", features=FEATURES[[*range(36), 5]], labels=[*LABELS, "cat"])
    audit_photos("known.npz", "out", **QUICK)
    save("known.npz", features=FEATURES[[*range(36), 5]], labels=[""] * 37)
    model = fit_photos(["known.npz", "out/labels.csv"], **QUICK)
    assert [*model.examples.labels] == [*LABELS, "cat"]


def test_a_table_may_spell_its_header_in_words(corrections):
    Path("t.csv").write_text(Path(corrections).read_text().replace("row_hash", "Row Hash"))
    with pytest.raises(InputError, match="made from other features"):
        fit_photos(["new.npz", "t.csv"])


def test_a_speakers_other_rows_neither_settle_nor_share_a_doubt():
    features = FEATURES[[*range(35), 20]]  # The last is a bee, labelled as a cat.
    save("known.npz", features=features, groups=np.arange(36) % 6, checked=np.arange(36) == 12)
    assert {example.id for example in audit_photos("known.npz").flagged} == {"0", "20", "35"}


def test_a_table_that_counts_rows_from_one_is_refused():
    Path("t.csv").write_text("id,label\n" + "\n".join(f"{n + 1},{LABELS[n]}" for n in range(36)))
    with pytest.raises(InputError, match=r"lists 36, but the ids in new\.npz run from 0 to 35"):
        fit_photos(["new.npz", "t.csv"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([-1, 0, 1, 2], ["", "0", "1", "2"]),
        ([-1, 0, 1, 1], ["-1", "0", "1", "1"]),
        ([-2, -1, 1, 2], ["-2", "-1", "1", "2"]),
        (["-1", "0", "1", "2"], ["-1", "0", "1", "2"]),
        (["<NA>", "nan", "None", "NA"], ["", "", "None", "NA"]),
        (np.array([-0.0, 0.1, 2e7, np.nan], "f4"), ["0", "0.1", "20000000", ""]),
    ],
)
def test_labels_and_gaps_are_read_as_they_were_meant(labels, expected):
    arrays = {"features": np.eye(4), "labels": np.array(labels)}
    assert [record.label for record in read_records(Path("f"), arrays)] == expected


@pytest.mark.parametrize("gap", ["nan", "None", "<NA>", -1, np.nan])
def test_rows_with_no_group_are_not_one_group(gap):
    audit = audit_photos(save("known.npz", groups=[gap] * 36), **QUICK)
    assert len({example.group for example in audit.examples}) == 36


@pytest.mark.parametrize("change", [1e-6, 0.02])
def test_a_row_that_was_embedded_again_joins_the_group_of_its_copy(change):
    again = np.r_[FEATURES, FEATURES * np.float32(1 + change)]
    audit = audit_photos(save("known.npz", features=again, labels=[*LABELS] * 2, ids=range(72)))
    assert len({example.group for example in audit.examples}) == 36
    assert {example.id for example in audit.examples if example.flagged} == {"0", "36"}


def test_messages_name_a_row_by_its_id_and_a_model_names_none(capsys):
    private = {
        name: [f"secret-{name}{n}" for n in range(37)] for name in ("ids", "texts", "groups")
    }
    save("known.npz", features=FEATURES[[*range(36), 5]], labels=[*LABELS, "cat"], **private)
    Path("t.csv").write_text(
        "id,label,checked,worker\nsecret-ids1,,x,\nsecret-ids2,ant,,secret1\nsecret-ids2,bee,,secret2"
    )
    assert rnnp("fit", "known.npz", "t.csv", "-o", "m", "--tester", "nnp") == 0
    said = capsys.readouterr().err
    assert "Left out id secret-ids1 (dropped" in said
    assert "id secret-ids5 (ant) and id secret-ids36 (cat)" in said
    assert b"secret" not in Path("m").read_bytes()


def test_a_table_may_spell_whole_numbers_as_pandas_does():
    Path("t.csv").write_text("id,label,checked\n0.0,2.0,True\n1.0,,True")
    model = fit_photos([save("known.npz", labels=TRUTH), "t.csv"], **QUICK)
    assert (model.classes, [*model.examples.labels[:3]]) == (["0", "1", "2"], ["2", "", "0"])


def test_a_tables_numbers_are_read_beside_the_files_classes():
    Path("t.csv").write_text("id,label,checked\n0,-1,x\n1,1.0,x")
    for labels, expected in (TRUTH, ["", "1"]), (TRUTH - 1, ["-1", "1"]):
        model = fit_photos([save("known.npz", labels=labels), "t.csv"], **QUICK)
        assert [*model.examples.labels[:2]] == expected


def test_two_spellings_of_a_number_are_never_two_classes():
    model = fit_photos(save("known.npz", labels=TRUTH.astype(float).astype(str)), **QUICK)
    with pytest.raises(InputError, match=r"'0' and '0\.0'"):
        score_photos(model, save("test.npz", features=NEW, labels=TRUTH))


ROUNDED = {
    "float16": FEATURES.astype("f2"),
    "bfloat16": torch.tensor(FEATURES).bfloat16().float().numpy(),
    "elsewhere": FEATURES + np.random.default_rng(2).normal(0, 0.01, FEATURES.shape),
}


@pytest.mark.parametrize("rounded", ROUNDED.values(), ids=ROUNDED)
def test_a_model_knows_its_rows_after_rounding(corrections, rounded):
    fit_photos(["known.npz", corrections], "m", **QUICK)
    save("test.npz", features=np.r_[rounded, NEW], labels=np.r_[LABELS, NAMES[TRUTH]])
    scores = score_photos("m", "test.npz")
    assert (scores.total, [int(row.id) for row in scores.skipped]) == (36, [*range(36)])
    with pytest.raises(InputError, match="fitted on all of these rows"):
        score_photos("m", save("again.npz", features=rounded))

    fit_photos(["m", "again.npz"], "m2")
    for sources in ["m", "again.npz"], ["m2", "known.npz"]:
        assert [*fit_photos(sources).examples.labels] == [*LABELS[:2], "cat", "", *LABELS[4:]]
    answers = [*predict_photos("m", "test.npz")]
    assert [(a.id, a.labels) for a in answers if a.checked] == [("2", ("cat",)), ("3", ())]


@pytest.mark.parametrize(("width", "offset"), [(1, 0), (2, 0), (8, 0), (16, 1e4)])
def test_new_rows_are_not_taken_for_rounded_ones(width, offset):
    features, labels = blobs(classes=2, per_class=200, dim=width)
    save("known.npz", features=features[::2] + offset, labels=labels[::2])
    save("test.npz", features=features[1::2] + offset, labels=labels[1::2])
    assert not score_photos(fit_photos("known.npz", **QUICK), "test.npz").skipped


def test_rows_of_zeros_are_left_out_and_get_no_answer():
    is_blank = np.isin(np.arange(36), [0, 13, 14])
    labels = np.where(np.arange(36) == 14, "", NAMES[TRUTH])
    save("known.npz", features=FEATURES * ~is_blank[:, None], labels=labels, ids=IDS)
    audit = audit_photos("known.npz", "out", **QUICK)
    assert ([row.id for row in audit.skipped], len(audit.examples)) == ([IDS[0], *IDS[13:15]], 33)
    assert IDS[13] in Path("out/review.html").read_text()
    assert rnnp("fit", "known.npz", "out/labels.csv", "-o", "m", "--tester", "nnp") == 0
    assert rnnp("predict", "m", "known.npz", "-o", "t.csv", "--review", "t.html") == 0
    first, second, *_ = read_rows(Path("t.csv"))
    assert (first["id"], first["label"], second["label"]) == (IDS[0], "", "ant")
    assert "all zero" in first["note"]
    assert score_photos("m", save("t.npz", features=NEW * ~is_blank[:, None])).total == 33


def test_a_model_that_was_fitted_on_rows_of_zeros_opens_without_them():
    model = fit_photos("known.npz", **QUICK)
    model.examples.features[5] = 0
    with patch.object(FewShotClassifier, "stored_fit", lambda _: ("", {})):
        model.save("m")
    assert len(PhotoModel.load("m").examples) == 35


def test_a_sparse_matrix_is_named():
    scipy.sparse.save_npz("own.npz", scipy.sparse.csr_array(FEATURES))
    for file in "own.npz", save("inside.npz", features=scipy.sparse.csr_matrix(FEATURES)):
        with pytest.raises(InputError, match=r"sparse.*toarray|toarray.*sparse"):
            fit_photos(file)


def test_a_table_of_votes_may_give_all_the_labels():
    votes = [(n, w, NAMES[(t + (w == n % 3)) % 3]) for n, t in enumerate(TRUTH) for w in range(3)]
    Path("t.csv").write_text("id,worker,label\n" + "\n".join(f"{n},{w},{v}" for n, w, v in votes))
    assert [*fit_photos(["new.npz", "t.csv"], **QUICK).examples.labels] == [*NAMES[TRUTH]]


def test_a_saved_model_keeps_its_votes_and_judges_them_as_the_audit_did():
    features, truth = blobs(classes=3, per_class=20, noise=2.5)
    rng = np.random.default_rng(0)
    said = np.where(
        rng.random((60, 3)) < [0.9, 0.6, 0.1], truth[:, None], rng.integers(3, size=(60, 3))
    )
    lines = [f"{n},{w},{NAMES[said[n, w]]}" for n in range(60) for w in range(1 + n % 3)]
    np.savez("rows.npz", features=features)
    for name, some in {"all": lines, "first": lines[::2], "rest": lines[1::2]}.items():
        Path(f"{name}.csv").write_text("\n".join(["id,worker,label", *some]))
    audit = fit_photos(["rows.npz", "all.csv"], "whole").audit
    examples = sorted(audit.examples, key=lambda each: int(each.id))
    quality = [each.label_quality for each in examples]
    for model in PhotoModel.load("whole"), fit_photos("whole"):
        assert [*model.classifier.flagged_] == [each.flagged for each in examples]
        assert model.classifier.label_quality_ == pytest.approx(quality, abs=1e-4)
    fit_photos(["rows.npz", "first.csv"], "half")
    pooled = fit_photos(["half", "rows.npz", "rest.csv"])
    assert pooled.classifier.label_quality_ == pytest.approx(quality, abs=1e-4)


def test_equal_rows_in_a_table_of_categories_are_no_copies():
    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=(400, 3))
    labels = np.where(rng.random(400) < 0.05, rng.integers(4, size=400), cells[:, 0])
    rows = np.eye(4, dtype=np.float32)[cells].reshape(400, 12)
    audit = audit_photos(save("cells.npz", features=np.tile(rows, 3), labels=labels))
    assert {int(each.id) for each in audit.flagged} == {*np.flatnonzero(labels != cells[:, 0])}
    more = save("more.npz", features=np.tile(rows[:40], 3), labels=labels[:40])
    fit_photos("cells.npz", "model", **QUICK)
    assert len(fit_photos(["model", more]).examples) == 400


def test_score_leaves_out_the_rows_that_the_model_was_fitted_on():
    save("test.npz", features=np.r_[FEATURES[:4], NEW[4:]], labels=NAMES[TRUTH])
    scores = score_photos(fit_photos("known.npz", **QUICK), "test.npz")
    assert (scores.total, scores.accuracy, len(scores.skipped)) == (32, 1, 4)
    assert [row.id for row in scores.skipped] == [*"0123"]


def test_the_rows_of_several_files_are_named_after_them():
    answers = [*predict_photos(fit_photos("known.npz", **QUICK), ["new.npz", "known.npz"])]
    assert [answers[row].id for row in (0, 37)] == ["new.npz:0", "known.npz:1"]
    Path("more").mkdir()
    audit = audit_photos(["known.npz", save("more/known.npz", features=NEW)], **QUICK)
    assert {"known.npz:0", "more/known.npz:0"} < {example.id for example in audit.examples}


def test_review_flags_so_many_from_the_top_of_one_ranking():
    save("known.npz", checked=np.arange(36) >= 30)
    ranking = [example.id for example in audit_photos("known.npz").examples]
    for review, count in (0, 0), (5, 5), ("20%", 6), (99, 30):
        flagged = audit_photos("known.npz", review=review).flagged
        assert [example.id for example in flagged] == ranking[:count]
        assert all(example.suggested_label != example.label for example in flagged)
    assert rnnp("audit", "known.npz", "-o", "out", "--review", "7") == 0
    assert [row["flagged"] for row in read_rows(Path("out/labels.csv"))].index("False") == 7
    assert Path("out/review.html").read_text().count('"flagged": true') == 7


def test_how_many_to_review_may_be_a_number_or_a_share():
    numbers = {70: 70, "70": 70, "1,000": 1000, 1: 1, np.int64(3): 3}
    shares = {0.07: 210, "7%": 210, "0.07": 210, "0.01%": 1, "100%": 3000}
    assert {each: count_of(each, 3000) for each in numbers | shares} == numbers | shares
    for wrong in -1, 1.5, "101%", "all", "", True, float("nan"), "1/0":
        with pytest.raises(InputError, match="--review"):
            count_of(wrong, 10)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": LABELS.astype(object)}, r"numpy.array\(labels, dtype=str\)"),
        ({"features": np.where(TRUTH[:, None] == 1, np.nan, FEATURES)}, "12 rows, first in row 12"),
        ({"features": FEATURES[None]}, r"shape \(examples, dimensions\)"),
        ({"labels": np.eye(3)[TRUTH]}, "one class for each of the 36 rows"),
        ({"labels": ["ant"] * 36}, "only the class 'ant'"),
        ({"labels": ["a\nb", *LABELS[1:]]}, "one-line labels"),
        ({"ids": LABELS}, "an id of its own"),
        ({"ids": np.r_[np.nan, 1:36]}, "An id is missing"),
        ({"checked": LABELS}, "True or False"),
        ({"views": [8, 9]}, "add up to 16"),
        ({"format": 2}, "upgrade rnnp"),
    ],
)
def test_a_bad_file_is_refused_with_a_remedy(arrays, message):
    with pytest.raises(InputError, match=message):
        fit_photos(save("bad.npz", **arrays))


@pytest.mark.usefixtures("coloured_photos")
def test_what_features_cannot_do_gets_one_line(capsys):
    fit_photos("known.npz", "m", **QUICK)
    fit_photos("photos", "p", backbone=TINY[1], **QUICK)
    audit_photos("known.npz", "out", **QUICK)
    save("narrow.npz", features=FEATURES[:, :8])
    np.save("bare.npy", FEATURES)
    Path("cut.npz").write_bytes(Path("known.npz").read_bytes()[:999])
    Path("t.csv").write_text("id,label\n0.wav,cat")
    capsys.readouterr()
    for command, message in {
        "fit bare.npy -o x": "numpy.savez",
        "fit cut.npz -o x": "cut short",
        "fit new.npz -o x": "has no labels",
        "fit known.npz photos -o x": "not both",
        "fit known.npz t.csv -o x": "ids in known.npz run from 0 to 35",
        "fit known.npz narrow.npz -o x": "same network",
        "fit known.npz --backbone small -o x": "leave out --backbone",
        "fit known.npz --describe ant=insect -o x": "leave out --describe",
        "fit known.npz -o known.npz --overwrite": "would be lost",
        "fit out/labels.csv -o x": "with that .npz file",
        "fit m photos -o x": "can't read photos",
        "fit p known.npz -o x": "fitted on photos",
        "fit m p -o x": "don't compare",
        "predict m narrow.npz -o x": "takes rows of 16 features",
        "predict m new.npz photos": "not both",
        "predict m photos": "can't read photos",
        "predict p new.npz": "fitted on photos",
        "score m photos": "can't read photos",
        "sort out/labels.csv -o x": "rows of a feature file",
        "sort known.npz -o x": "needs photos",
        "label known.npz --unlabelled photos -o x.csv --no-browser": "not both",
        "label m photos -o x.csv --no-browser": "can't read photos",
    }.items():
        assert rnnp(*command.split()) == 1, command
        assert message in (said := capsys.readouterr().err)
        assert said.count("\n") == 1, said
        assert not [*Path().glob("x*")]


@pytest.mark.usefixtures("coloured_photos")
def test_a_testers_own_limit_is_kept_before_any_backbone_loads(monkeypatch):
    monkeypatch.setattr(NNP, "most_examples", 19)
    for source, options in ("photos", {"backbone": "missing.ckpt"}), ("known.npz", {}):
        with pytest.raises(InputError, match="NNP takes up to 19 examples"):
            fit_photos(source, **options, **QUICK)


def test_minus_one_is_no_class_in_an_experiment_either():
    gaps = np.r_[-1, TRUTH[1:]]
    assert [*read_features(save("f.npz", labels=TRUTH, given_labels=gaps)).given_labels] == [*gaps]
    with pytest.raises(InputError, match="holds -1"):
        read_features(save("f.npz", labels=gaps))
