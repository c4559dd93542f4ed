"""Finding copies and bursts, on made-up scenes whose features are made up too."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from photo_support import scene
from rnnp.photos.bursts import RE_ENCODED, find_groups
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.thumbnails import (
    REACH,
    TURNS,
    ZOOMS,
    Thumbnail,
    turned,
    turned_matches,
    turned_outlines,
)


def shot(image, subject, drift=0.0, taken=None, quality=90):
    """Its features are those of its class and its subject, moved by `drift`."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    own, moved = (np.random.default_rng(seed).normal(size=64) for seed in (subject, file.tell()))
    return Embedded(3 + own + drift * moved, file.getvalue(), file.getvalue(), taken)


def moved(image, step):
    frame = image.crop((2 * step, step, 118 + 2 * step, 90 + step))
    return ImageEnhance.Brightness(frame).enhance(1 - step / 50)


def with_visitor(image, seed):
    image = image.copy()
    image.paste(scene(seed + 1).crop((0, 0, 20, 20)), (10 + 7 * (seed % 12), 40))
    return image


OTHERS = [shot(scene(seed), seed) for seed in range(100, 124)]


def groups_among_others(photos, labels=None):
    labels = labels or ["a"] * len(photos)
    groups = find_groups([*photos, *OTHERS], [*labels, *"ab" * 12]).tolist()
    assert len(set(groups[len(photos) :]) - set(groups[: len(photos)])) == len(OTHERS)
    return [groups.index(group) for group in groups[: len(photos)]]


def test_resized_and_resaved_copies_are_joined_whatever_their_features_and_labels():
    copies = shot(scene(0), 0), shot(scene(0).reduce(2), 1), shot(scene(0), 2, quality=40)
    assert groups_among_others(copies, [*"aba"]) == [0, 0, 0]


def test_frames_are_joined_under_one_label_only():
    frames = [shot(moved(scene(0), step), 0, drift=0.3) for step in range(6)]
    assert groups_among_others(frames) == [0] * 6
    assert groups_among_others(frames, [*"aaaaab"]).count(5) == 1


def test_alike_features_alone_join_nothing():
    assert groups_among_others([shot(scene(seed), 0, 0.1) for seed in range(4)]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("seconds", "expected"), [((0, 1, 2.5), [0, 0, 0]), ((0, 1, 600), [0, 0, 2])]
)
def test_the_clock_joins_a_fast_burst_and_parts_two_occasions(seconds, expected):
    moving = [shot(scene(number), 0, 0.2, taken) for number, taken in enumerate(seconds)]
    still = [shot(with_visitor(scene(0), n), 0, 0.2, taken) for n, taken in enumerate(seconds)]
    assert groups_among_others(moving) == groups_among_others(still) == expected


def test_a_clock_that_never_ran_joins_nothing():
    photos = [shot(scene(seed), seed // 2, 0.2, taken=0.0) for seed in range(32)]
    assert len(set(find_groups(photos, ["a"] * 32))) == 32


@pytest.mark.parametrize("size", [5, 14])
def test_on_one_backdrop_only_a_true_copy_is_joined(size):
    images = [with_visitor(scene(0), seed) for seed in range(2 * size)]
    photos = [shot(image, seed // 4, 0.3) for seed, image in enumerate(images)]
    groups = find_groups([*photos, shot(images[0], 0, 0.3, quality=80)], [*"ab" * size, "a"])
    assert len(set(groups)) == len(images)
    assert groups[0] == groups[-1]


@pytest.mark.parametrize("turn", Image.Transpose)
def test_a_turned_copy_is_joined_unless_the_turn_may_be_its_class(turn):
    copies = shot(scene(0), 0), shot(scene(0).transpose(turn), 1)
    assert groups_among_others(copies) == [0, 0]
    assert groups_among_others(copies, [*"ab"]) == [0, 1]


@pytest.mark.parametrize("gain", [0.8, 1.25])
def test_a_turned_copy_may_also_be_lighter_or_darker(gain):
    copy = ImageEnhance.Brightness(scene(0).transpose(Image.Transpose.ROTATE_90)).enhance(gain)
    assert groups_among_others([shot(scene(0), 0), shot(copy, 1)]) == [0, 0]


def part(number, scratch):
    """A disc on white, in a camera's grain. `scratch` is the depth of a thin line across it."""
    rng, image = np.random.default_rng([number, scratch]), Image.new("RGB", (256, 256), "white")
    pen = ImageDraw.Draw(image)
    pen.ellipse((30, 30, 226, 226), (170,) * 3)
    pen.line((100, 100 + number, 150, 140), (170 - scratch,) * 3)
    pixels = np.asarray(image) + rng.normal(0, 2, (256, 256, 3))
    return shot(Image.fromarray(pixels.clip(0, 255).astype("u1")), 0, 0.1)


@pytest.mark.parametrize(("each", "scratch"), [(1, 30), (1, 100), (4, 3), (4, 100)])
def test_a_scratched_part_is_no_copy_of_an_intact_one(each, scratch):
    parts = [part(number, depth) for depth in (0, scratch) for number in range(each)]
    assert groups_among_others(parts, ["a"] * each + ["b"] * each) == [*range(2 * each)]


def test_a_speck_amid_contrast_is_no_re_encoding():
    stripes = (128 + 50 * np.sin(np.arange(256) / 1.5)).astype("u1")
    intact = np.tile(stripes[:, None], (256, 1, 3))
    specked = intact.copy()
    specked[100:104, 100:104] -= 25
    first, copy, other = (
        Thumbnail(shot(Image.fromarray(pixels), 0, quality=quality).preview)
        for pixels, quality in [(intact, 90), (intact, 50), (specked, 90)]
    )
    assert first.unexplained_difference(copy) <= RE_ENCODED < first.unexplained_difference(other)


def test_a_fixed_cameras_visitors_are_no_burst_without_a_clock():
    visits = [shot(with_visitor(scene(0), seed), 0, 0.2) for seed in range(5)]
    assert groups_among_others(visits) == [*range(5)]


def test_a_camera_that_never_pauses_makes_no_burst():
    photos = [shot(scene(n), 0, taken=2.0 * n) for n in range(40)]
    photos = [replace(p, features=photos[0].features + n / 999) for n, p in enumerate(photos)]
    assert len(set(groups_among_others(photos[:8]))) == 1
    assert len(set(groups_among_others(photos))) == 40


@pytest.mark.parametrize("turn", TURNS)
def test_turning_an_outline_is_turning_its_photo(turn):
    def outline(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return Thumbnail(file.getvalue()).outline

    pixels = np.asarray(scene(0).resize((48, 48)).convert("L"))
    expected = outline(turned(pixels, turn))
    np.testing.assert_allclose(turned_outlines(outline(pixels), turn), expected, atol=1e-5)
    matches = turned_matches(outline(pixels)[None], expected[None])[0]
    assert matches.argmax() == turn
    assert matches[turn] == pytest.approx((expected**2).sum(), abs=1e-5)


def test_a_set_that_is_searched_in_parts_has_the_same_groups(monkeypatch):
    monkeypatch.setattr("rnnp.util.neighbours.MOST_COMPARED", 12)
    frames = [shot(moved(scene(1), step), 1, drift=0.3) for step in range(3)]
    photos = [shot(scene(0), 0), shot(scene(0).reduce(2), 0, 0.1), *frames]
    assert groups_among_others(photos) == [0, 0, 2, 2, 2]


def test_blank_frames_and_lone_photos():
    blanks = [shot(Image.new("RGB", (32, 32), (shade,) * 3), shade) for shade in (0, 0, 9, 255)]
    assert find_groups(blanks, [*"abcd"]).tolist() == [0, 0, 1, 2]
    assert find_groups(blanks[:1], ["a"]).tolist() == [0]


def test_a_match_is_the_best_correlation_over_shifts_and_zooms():
    first, second = (Thumbnail(shot(moved(scene(0), step), 0).preview) for step in (0, 3))
    zooms = {pair for zoom in ZOOMS for pair in ((1, zoom), (zoom, 1))}
    best = max(
        (np.roll(np.pad(first.detail(a), REACH), (y, x), (0, 1)) * padded).sum()
        for a, b in zooms
        for padded in [np.pad(second.detail(b), REACH)]
        for y in range(-REACH, REACH + 1)
        for x in range(-REACH, REACH + 1)
    )
    assert first.match(second) == pytest.approx(best, abs=1e-5)
    assert best > 0.8
