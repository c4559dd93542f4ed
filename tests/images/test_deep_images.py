"""Images of more than 8 bits share one scale of tones across their data set."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_decoding import deep_png

from photo_support import make_checkpoint
from rnnp import embed_photos
from rnnp.data.listing import of_files
from rnnp.data.store import open_store
from rnnp.images.decoding import read_photo, read_span
from rnnp.images.tones import common_scales
from rnnp.nets.backbone import Geometry
from rnnp.photos.embedding.embed import embed_files
from rnnp.photos.embedding.encoder import Encoder

SCENE = np.random.default_rng(0).random((16, 16))


def grey(values, dtype="u2", kind="PNG"):
    Image.fromarray(values.astype(dtype)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def frame(peak):
    (path := Path(f"{peak}.png")).write_bytes(grey(SCENE * peak))
    return path


def as_12_bits(peak):
    tones = ((SCENE * peak).astype("u2") * (255 / 4095)).round().astype("u1")
    return np.dstack([tones] * 3)


def read_together(contents):
    scales = common_scales(read_span(io.BytesIO(content)) for content in contents)
    return [np.asarray(read_photo(content, scales=scales)) for content in contents]


@pytest.fixture
def encoder(here, monkeypatch):
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
    return Encoder.named(make_checkpoint(here / "tiny.ckpt"))


@pytest.mark.parametrize(
    "contents",
    [
        [grey(SCENE * peak) for peak in (0, 200, 1000, 1100, 4000)],
        [grey(SCENE * peak, kind="TIFF") for peak in (4000, 4200, 17000, 60000)],
        [grey(SCENE * 0 + tone) for tone in (255, 1000, 1028, 1100, 4095)],
        [deep_png(np.dstack([SCENE * peak] * 3)) for peak in (200, 1000, 1100, 4000)],
        [grey(SCENE * 50 + cold) for cold in (29300, 29400, 29500)],
        [grey(SCENE * peak, "f4", "TIFF") for peak in (0.9, 1.1, 3)],
        [grey(SCENE + cold, "f4", "TIFF") for cold in (-5, 0, 20)],
    ],
    ids=["12 bits", "16 bits", "flat", "colour", "thermal", "floats", "celsius"],
)
def test_more_light_is_brighter(contents):
    assert (np.diff([pixels.mean() for pixels in read_together(contents)]) > 0).all()


def test_other_kinds_of_image_neither_take_a_cameras_scale_nor_change_it():
    tones = (SCENE * 255).round()
    others = grey(tones, "u1"), grey(tones * 257), grey(tones / 255, "f4", "TIFF")
    camera, *read = read_together([grey(SCENE * 4000), *others])
    np.testing.assert_array_equal(camera, as_12_bits(4000))
    np.testing.assert_array_equal(np.array(read)[..., 0], [tones] * 3)


def test_one_call_of_embed_photos_has_one_scale_in_every_form(encoder):
    embed_photos(frame(1000), backbone="tiny.ckpt")  # The cache now has it as 10 bits.
    loaded = Image.fromarray((SCENE * 4000).astype("u2"))
    photos = [frame(1000), frame(1100).read_bytes(), Image.open(frame(900)), loaded]
    expected = embed_photos([*map(as_12_bits, (1000, 1100, 900, 4000))], backbone=encoder)
    np.testing.assert_allclose(embed_photos(photos, backbone="tiny.ckpt"), expected, atol=1e-5)


def test_an_encoder_keeps_its_scale_for_new_photos(encoder):
    scaled = encoder.scaled_to([frame(1000), frame(4000), Path("gone.png")])
    assert scaled.scaled_to([frame(60000)]).scales == {"integers": [0, 4095]}
    features = embed_photos([frame(900), as_12_bits(900)], backbone=scaled)
    np.testing.assert_allclose(*features, atol=1e-5)
    dim, bright = embed_files([frame(1000), frame(4000)], scaled, previews=True)
    assert dim.preview != bright.preview


def test_an_older_models_encoder_reads_each_photo_alone(encoder):
    older = encoder.with_scales(None).scaled_to([frame(4000)])
    alone = np.asarray(read_photo(frame(1000)))
    np.testing.assert_allclose(*embed_photos([frame(1000), alone], backbone=older), atol=1e-5)


def test_encoders_with_different_scales_are_not_shared(encoder):
    ten, twelve = (encoder.scaled_to([frame(peak)]) for peak in (1000, 4000))
    assert ten.shared_with(twelve) is None
    assert encoder.shared_with(ten) == ten.shared_with(encoder) == ten
    assert encoder.shared_with(Encoder.named("tiny.ckpt", 32)) is None


@pytest.mark.usefixtures("encoder")
def test_a_store_has_the_scale_of_all_the_splits(here):
    def split(*peaks):
        entries = [("scene", here / frame(peak)) for peak in peaks]
        return of_files(here, lambda: entries, peaks)

    dim, geometry = split(200, 1000), Geometry(16, 16)
    assert open_store(dim, geometry)._pixels[1].max() > 240
    store = open_store(dim, geometry, lambda: [split(4000)])
    np.testing.assert_array_equal(store._pixels, [as_12_bits(200), as_12_bits(1000)])
