import io
import itertools
import re
from dataclasses import replace

import matplotlib.style
import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from report_support import grid, standings_of, write_sweep
from rnnp import results
from rnnp.answers import SavedEpisodes, read_answers, write_answers
from rnnp.report import comparisons, curves, figures, mistakes, plotting, refinement
from rnnp.report.classes import breakdowns, class_tables


@pytest.fixture(autouse=True)
def _style():
    with matplotlib.style.context(["default", plotting.STYLE]):
        yield


def drawn(kind, *folders):
    return [panel for drawing in kind(standings_of(*folders)) for panel in drawing.figure.axes]


def overlap(boxes):
    return any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_a_curve_passes_through_its_jobs_with_nnp_beside_it(tmp_path):
    write_sweep(tmp_path, grid(noise=[0.4, 0], alpha=[0.8, 0.5, 0.6, 0.7]))
    [panel] = drawn(curves.episode_curves, tmp_path)
    clean, noisy = (results.read_result(tmp_path / number) for number in "40")
    ours, baseline = (line.get_xydata().tolist() for line in panel.lines)
    assert ours == [[0, clean.accuracy], [40, noisy.accuracy]]
    assert baseline == [[0, clean.baseline_accuracy], [40, noisy.baseline_accuracy]]


def test_a_heat_map_leaves_the_gaps_of_a_partial_grid(tmp_path):
    write_sweep(tmp_path, [*grid(shots=[5], beta=[1]), *grid(shots=[10], beta=[1, 9])])
    [panel] = drawn(curves.heat_maps, tmp_path)
    accuracies = [f"{results.read_result(tmp_path / number).accuracy:.1f}" for number in "012"]
    cells = dict(zip([(0.5, 0.5), (0.5, 1.5), (1.5, 1.5)], accuracies, strict=True))
    assert {text.get_position(): text.get_text() for text in panel.texts} == cells


def test_ranks_take_the_papers_setting_and_leave_out_the_oracle_and_other_episodes(tmp_path):
    jobs = [{"tester": "told"}, {"tester": "median", "seed": 1}, {"alpha": 0.5, "gain": 60}, {}]
    write_sweep(tmp_path, jobs, gain=30)
    names = [
        [text.get_text().split() for text in panel.texts if re.search(r"\.00", text.get_text())]
        for panel in drawn(comparisons.critical_difference_diagrams, tmp_path)
    ]
    assert [each[:2] for each in names] == [
        [["rnnp", "(alpha=0.8)", "1.00"], ["2.00", "NNP"]],
        [["median", "1.00"], ["2.00", "NNP"]],
    ]


def test_the_projection_keeps_the_distances_between_three_class_means():
    support = np.random.default_rng(0).normal(size=(7, 9))
    truth = np.array([0, 0, 1, 1, 2, 2, -1])
    means = support[:6].reshape(3, 2, 9).mean(1)
    _, paths, flat = refinement.project(support, truth, means[None])
    np.testing.assert_allclose(paths[0], flat)
    np.testing.assert_allclose(
        np.linalg.norm(flat - flat[0], axis=1), np.linalg.norm(means - means[0], axis=1), rtol=1e-4
    )


def test_a_heat_maps_panels_share_one_scale(tmp_path):
    write_sweep(tmp_path, grid(alpha=[0.5, 0.8], iterations=[1, 3], noise=[0, 0.4]))
    accuracies = [results.read_result(tmp_path / str(number)).accuracy for number in range(8)]
    scales = [panel.collections[0].get_clim() for panel in drawn(curves.heat_maps, tmp_path)]
    assert scales == [pytest.approx((min(accuracies), max(accuracies)))] * 2


def test_each_panel_names_the_settings_that_it_holds(tmp_path):
    write_sweep(tmp_path / "a", grid(alpha=[0.5, 0.6, 0.7, 0.9]))
    write_sweep(tmp_path / "b", grid(beta=[1, 2, 3]))
    panels = drawn(curves.setting_curves, tmp_path)
    assert [(p.get_xlabel(), p.get_title(), [*p.lines[0].get_xdata()]) for p in panels] == [
        ("alpha", "beta=all", [0.5, 0.6, 0.7, 0.9]),
        ("beta", "alpha=0.8", [1, 2, 3]),
    ]
    assert not drawn(curves.heat_maps, tmp_path)


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    """45 settings, of which the best is neither the paper's nor a middle one."""
    jobs = grid(alpha=[0.5, 0.6, 0.7, 0.8, 0.9], iterations=[1, 3, 5], temperature=[1, 5, 10])
    jobs[8]["gain"] = 30  # alpha=0.5, iterations=5, temperature=10
    return standings_of(
        write_sweep(tmp_path_factory.mktemp("tuning"), jobs, split="val", noise=0.4)
    )


BEST = "rnnp (alpha=0.5, iterations=5, temperature=10)"


def test_a_tuning_sweeps_curves_and_map_mark_its_best_setting(tuning):
    best = max(entry.accuracy.value for entry in tuning.study.entries)
    [drawing] = curves.setting_curves(tuning)
    rings = [panel.collections[0].get_offsets().tolist() for panel in drawing.figure.axes]
    assert rings == [[[0.5, best]], [[5, best]], [[10, best]]]
    assert "It shows 9 of the 45 methods" in drawing.caption
    [drawing] = curves.heat_maps(tuning)
    frames = [(p.get_title(), box.get_xy()) for p in drawing.figure.axes for box in p.patches]
    assert frames == [("temperature=10", (0, 2))]


def test_a_tuning_sweeps_gains_show_every_setting_with_the_best_first(tuning):
    pages = [drawing.figure.axes[0] for drawing in comparisons.gain_plots(tuning)]
    names = [text.get_text() for panel in pages for text in panel.get_yticklabels()]
    assert (names[0], len(set(names))) == (BEST, 45)


@pytest.mark.parametrize(
    "kind", [comparisons.critical_difference_diagrams, refinement.support_labels]
)
def test_a_figure_with_room_for_one_setting_takes_the_best_and_says_so(tuning, kind):
    [drawing] = kind(tuning)
    assert any(BEST in text.get_text() for text in drawing.figure.findobj(Text))
    assert "It shows 1 of the 45 methods" in drawing.caption


@pytest.mark.parametrize(("split", "drawn_job"), [("val", "0"), ("test", "3")])
def test_only_validation_classes_hold_a_curve_at_the_best_setting(tmp_path, split, drawn_job):
    jobs = grid(noise=[0.2, 0.4], alpha=[0.5, 0.6, 0.7, 0.8])
    write_sweep(tmp_path, [job | {"gain": 20 - 30 * job["alpha"]} for job in jobs], split=split)
    [drawing] = curves.episode_curves(standings_of(tmp_path))
    first_point = drawing.figure.axes[0].lines[0].get_ydata()[0]
    assert first_point == results.read_result(tmp_path / drawn_job).accuracy
    assert "It shows 1 of the 4 methods" in drawing.caption


@pytest.mark.parametrize("key", ["ways", "shots", "queries"])
def test_every_size_of_an_episode_has_a_curve_with_its_ranges(tmp_path, key):
    [panel] = drawn(curves.episode_curves, write_sweep(tmp_path, grid(**{key: ["5-10", 5]})))
    assert [text.get_text() for text in panel.get_xticklabels()] == ["5", "5 to 10"]


def test_figure_1_draws_no_padding(tmp_path):
    write_sweep(tmp_path, [{"noise": 0.4}], ways="3-5")
    example = results.read_arrays(tmp_path / "0" / results.EXAMPLE)
    example["given"], example["truth"] = np.r_[example["truth"][:15], [-1] * 10], example["truth"]
    example["truth"][15:] = -1
    results.write_arrays(tmp_path / "0" / results.EXAMPLE, example)
    panel, _ = drawn(refinement.moving_prototypes, tmp_path)
    assert [len(points.get_offsets()) for points in panel.collections] == [15, 3, 3]


@pytest.mark.parametrize(
    "values",
    [
        {"alpha": [0.5, 0.75, 0.76, 0.77, 0.9]},
        {"hybrids": [f"ALongNameForAClass{n}" for n in "abcd"]},
    ],
)
def test_tick_labels_keep_apart(tmp_path, values):
    [panel] = drawn(curves.setting_curves, write_sweep(tmp_path, grid(**values)))
    boxes = [text.get_window_extent() for text in panel.get_xticklabels() if text.get_text()]
    assert len(boxes) >= 3
    assert not overlap(boxes)


def test_long_titles_take_no_height_from_the_gains(tmp_path):
    names = [f"the features of a backbone with a long name, number {n}.npz" for n in (1, 2)]
    write_sweep(tmp_path, grid(data=names, tester=["rnnp", "sieve"], noise=[0.2, 0.4]))
    panels = drawn(comparisons.gain_plots, tmp_path)
    assert len(panels) == 4
    assert all(panel.get_title().count("\n") >= 2 for panel in panels)
    assert not overlap(text.get_window_extent() for text in panels[0].get_yticklabels())
    assert not overlap(panel.get_tightbbox() for panel in panels)


def test_the_same_jobs_give_the_same_pdf_of_their_gains(tmp_path):
    write_sweep(tmp_path, grid(tester="abcdefgh"))
    [first], [second] = (comparisons.gain_plots(standings_of(tmp_path)) for _ in range(2))
    assert first.picture("gains").pdf == second.picture("gains").pdf


def test_many_testers_open_with_a_ranking_and_share_no_colour(tmp_path):
    names = ["rnnp", "sieve", *(f"rival{number}" for number in range(12))]
    jobs = [
        {"tester": name, "gain": 3 * gain, "noise": noise, "episodes": 8}
        for gain, name in enumerate(names)
        for noise in (0, 0.2, 0.4, 0.6)
    ]
    ranking, gains, lines = itertools.islice(
        figures.drawings(standings_of(write_sweep(tmp_path, jobs)), []), 3
    )
    for drawing in ranking, gains:
        assert [text.get_text() for text in drawing.figure.axes[0].get_yticklabels()] == names[::-1]
    cell = gains.figure.axes[0].collections[0].get_array()[0, 3]
    assert cell == pytest.approx(results.read_result(tmp_path / "55").gain)
    colours = [line.get_color() for line in lines.figure.axes[0].lines]
    featured = [colour for colour in colours if colour != plotting.PALE]
    assert (len(colours), len(featured), len(set(featured))) == (14, 4, 4)
    legend = {text.get_text() for text in lines.figure.legends[0].texts}
    assert legend == {"rnnp", "sieve", "rival11", "rival10", curves.OTHERS}


def test_an_edited_tester_and_uneven_shots_keep_their_curves(tmp_path):
    jobs = grid(tester=["nnp", "rnnp"], noise=[0, 0.4], shots=["1-10"])
    write_sweep(tmp_path / "a", jobs)
    write_sweep(tmp_path / "b", jobs, gain=20)
    [panel] = drawn(curves.episode_curves, tmp_path)
    assert [[*line.get_xdata()] for line in panel.lines] == [[0, 40]] * 3
    assert len({line.get_color() for line in panel.lines}) == 3
    write_sweep(tmp_path / "c", grid(beta=[1, None], shots=["2-10"]))
    [panel] = drawn(curves.setting_curves, tmp_path / "c")
    assert [text.get_text() for text in panel.get_xticklabels()] == ["1", "all"]


def test_figure_1_says_which_episode_it_draws(tmp_path):
    write_sweep(tmp_path, [{"noise": 0.4}], episodes=41)
    scores = results.read_arrays(tmp_path / "0" / results.EPISODES)
    median = np.median(scores["accuracy"] - scores["baseline_accuracy"])
    [drawing] = refinement.moving_prototypes(standings_of(tmp_path))
    assert f"with its median gain ({median:+.1f} points" in drawing.caption

    example = results.read_arrays(tmp_path / "0" / results.EXAMPLE)
    del example["episode"]  # As format 1 left it.
    results.write_arrays(tmp_path / "0" / results.EXAMPLE, example)
    [drawing] = refinement.moving_prototypes(standings_of(tmp_path))
    assert "in episode 1 (" in drawing.caption


@pytest.fixture
def answered(tmp_path):
    """Two episodes of 2 ways. The second has an owl labelled as a cat, and a padded support."""
    Image.new("RGB", (8, 8)).save(jpeg := io.BytesIO(), "jpeg")
    arrays = {
        "classes": ["cat", "dog", "fox", "owl"],
        "ways": [[0, 1], [2, 0]],
        "support": [[0, 1, 2, 3], [4, 5, 6, -1]],
        "given": [[0, 0, 1, 1], [0, 1, 1, -1]],
        "truth": [[0, 0, 1, 1], [0, 1, -1, -1]],
        "support_class": [[0, 0, 1, 1], [2, 0, 3, -1]],
        "query": [[7, 8, 9, 10]] * 2,
        "target": [[0, 0, 1, 1]] * 2,
        "answer": [[0, 0, 0, 0], [0, 0, 1, 0]],
        "confidence": np.ones((2, 4)),
        "support_images": [jpeg.getvalue()] * 3,
        "query_images": [jpeg.getvalue()] * 4,
    }
    answers = SavedEpisodes(
        **{k: np.array(v) for k, v in arrays.items()}, features_file="", pictured=1
    )
    write_sweep(tmp_path, grid(noise=[0, 0.4]))
    for job in "01":
        write_answers(tmp_path / job, answers)
    return tmp_path


def test_saved_answers_give_each_class_its_accuracy_and_its_confusions(answered):
    [breakdown] = found = list(breakdowns(standings_of(answered)))
    classes, pairs = (table.records()[1:] for table in class_tables(found))
    assert {row[0] for row in classes} == {"40% noise"}
    assert [row[1:] for row in classes] == [["dog", 2, 0], ["cat", 4, 75], ["fox", 2, 100]]
    assert [row[1:] for row in pairs] == [["dog", "cat", 100], ["cat", "fox", 25]]
    [panel] = next(mistakes.confusion_map(breakdown)).figure.axes
    cells = {text.get_position(): text.get_text() for text in panel.texts if text.get_text() != "0"}
    assert cells == {(1.5, 0.5): "100", (2.5, 1.5): "25"}


def test_an_episodes_picture_marks_its_wrong_labels_and_answers(answered):
    [drawing] = mistakes.episode_images(*breakdowns(standings_of(answered)))
    [panel] = drawing.figure.axes
    assert [text.get_text() for text in panel.get_yticklabels()] == ["fox", "cat"]
    assert [text.get_text() for text in panel.texts] == ["", "", "", "", "owl", "", "fox"]
    framed = [panel.images[index].get_extent()[::3] for index in (4, 6)]
    assert [list(frame.get_xy()) for frame in panel.patches] == [list(each) for each in framed]


def test_the_headings_of_an_episodes_picture_keep_apart_with_one_shot(answered):
    answers = read_answers(answered / "1")
    write_answers(answered / "1", replace(answers, given=np.array([[0, 1, -1, -1]] * 2)))
    [drawing] = mistakes.episode_images(*breakdowns(standings_of(answered)))
    drawing.figure.draw_without_rendering()
    supports, queries = (t.get_window_extent() for t in drawing.figure.axes[0].get_xticklabels())
    assert supports.x1 < queries.x0


def test_damaged_answers_are_named_and_left_out(answered, capsys):
    (answered / "1/answers.npz").write_text("damaged")
    assert not list(breakdowns(standings_of(answered)))
    assert "answers.npz" in capsys.readouterr().err
