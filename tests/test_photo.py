import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from torchvision import transforms

from rnnp import photo
from rnnp.photo import UnreadablePhotoError, crop_square, files_under, is_photo, read_photo

NOISE = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype="u1")


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    file.seek(0)
    return file


def palette():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


def flat(mode, value):
    return Image.new(mode, (8, 8), value)


@pytest.mark.parametrize(
    ("image", "kind", "options", "colour"),
    [
        (flat("L", 90), "JPEG", {}, (90, 90, 90)),
        (flat("1", 1), "PNG", {}, (255, 255, 255)),
        (flat("CMYK", (0, 255, 255, 0)), "JPEG", {}, (255, 0, 0)),
        (flat("CMYK", (0, 0, 0, 155)), "TIFF", {}, (100, 100, 100)),
        (palette(), "GIF", {}, (200, 100, 50)),
        (palette(), "PNG", {"transparency": 1}, (255, 255, 255)),
        (flat("RGBA", (255, 0, 0, 128)), "PNG", {}, (255, 127, 127)),
        (flat("LA", (0, 0)), "PNG", {}, (255, 255, 255)),
        (flat("I;16", 90 * 257), "PNG", {}, (90, 90, 90)),
        (flat("I;16", 90 * 257), "PPM", {}, (90, 90, 90)),
        (flat("I;16B", 90 * 257), "TIFF", {}, (90, 90, 90)),
        (flat("F", 0.4), "TIFF", {}, (102, 102, 102)),
        (flat("F", 90), "TIFF", {}, (90, 90, 90)),
    ],
)
def test_every_mode_keeps_its_colour(image, kind, options, colour):
    read = read_photo(saved(image, kind, **options))
    assert read.mode == "RGB"
    assert np.abs(np.asarray(read, int) - colour).max() <= 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_a_rotated_photo_is_upright(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = saved(Image.fromarray(np.rot90(NOISE, turns)), kind, exif=exif, lossless=True)
    assert np.array_equal(read_photo(file), NOISE)


def test_damaged_metadata_does_not_spoil_a_good_photo():
    file = saved(Image.fromarray(NOISE), "PNG", exif=b"Exif\0\0not TIFF at all")
    assert np.array_equal(read_photo(file), NOISE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
@pytest.mark.filterwarnings("ignore")
def test_a_file_cut_short_is_unreadable(kind):
    content = saved(Image.fromarray(NOISE), kind).getvalue()
    for length in 0, 20, len(content) * 3 // 4:
        with pytest.raises(UnreadablePhotoError):
            read_photo(io.BytesIO(content[:length]))


def test_a_tiff_with_a_damaged_tag_is_unreadable():
    content = saved(Image.fromarray(NOISE), "TIFF").getvalue()
    strip_offsets = b"\x11\x01\x04\x00"  # The tag, and its type, which becomes text below.
    with pytest.raises(UnreadablePhotoError):
        read_photo(io.BytesIO(content.replace(strip_offsets, b"\x11\x01\x02\x00", 1)))


def test_a_format_that_needs_an_interpreter_is_not_opened():
    with pytest.raises(UnreadablePhotoError, match="known format"):
        read_photo(saved(flat("RGB", "red"), "EPS"))


def test_a_photo_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(photo, "MAX_PIXELS", 63)
    with pytest.raises(UnreadablePhotoError, match="over the limit"):
        read_photo(saved(flat("RGB", "red"), "PNG"))


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (100, 100), (30, 71)])
def test_cropping_equals_feats_transform(size):
    image = Image.fromarray(NOISE).resize(size)
    expected = transforms.CenterCrop(84)(transforms.Resize(92)(image))
    assert np.array_equal(crop_square(image, 84, 92, "bilinear"), expected)


def test_a_photo_of_the_right_size_is_unchanged():
    assert np.array_equal(
        crop_square(Image.fromarray(NOISE[:, :37]), 37, 40, "bilinear"), NOISE[:, :37]
    )


def test_a_walk_skips_clutter_and_survives_a_loop(tmp_path):
    for name in "b.JPG", "a/c.png", "._b.JPG", "@eaDir/d.jpg", "notes.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert list(filter(is_photo, files_under(tmp_path))) == [
        tmp_path / "b.JPG",
        tmp_path / "a/c.png",
    ]


def test_a_shortcut_to_a_class_does_not_take_its_photos(tmp_path):
    for name in "owl/1.jpg", "wren/2.jpg", ".store/3.jpg":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "owl/see also").symlink_to("../wren")
    (tmp_path / "tit").symlink_to(".store")
    found = [path.relative_to(tmp_path).as_posix() for path in files_under(tmp_path)]
    assert found == ["owl/1.jpg", "tit/3.jpg", "wren/2.jpg"]
