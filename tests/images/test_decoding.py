import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image
from torchvision import transforms

from rnnp.images import decoding
from rnnp.images.decoding import UnreadablePhotoError, files_under, is_photo, read_photo
from rnnp.nets.backbone import Geometry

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


def differs_by(file, expected):
    return np.abs(np.asarray(read_photo(file), int) - expected).max()


GREY = NOISE[..., :1]
DEPTHS = [255, 1023, 4095, 16383, 65535]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        *(("PNG", (GREY * (full / 255)).round().astype("u2")) for full in DEPTHS),
        ("TIFF", GREY.astype("u2") + 7424),  # A thermal camera's counts.
        ("TIFF", GREY.astype("u2") + 29315),  # Hundredths of a kelvin.
        ("TIFF", GREY.astype("i4") * 9000 - 10**6),
        ("TIFF", GREY.astype("f4") / 255),
        ("TIFF", GREY.astype("f4") / 10 + 280),  # Kelvin.
        ("TIFF", GREY.astype("f4") / 10 + 15),  # Celsius.
        ("TIFF", GREY.astype("f4") / 100 - 1),
        ("TIFF", GREY.astype("f4") * 1e-9),
    ],
)
def test_a_grey_picture_is_the_same_at_any_depth(kind, values):
    assert differs_by(saved(Image.fromarray(values[..., 0]), kind), GREY) <= 1


def deep_png(values):
    """Pillow can't write 16-bit colour."""
    height, width, bands = values.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", width, height, 16, {3: 2, 4: 6}[bands]),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def deep_tiff(values, deflate=False):
    height, width, _ = values.shape
    data = values.astype("<u2").tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3}
    tags |= {278: height, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(data))
    return header + data + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("full", DEPTHS)
def test_a_colour_picture_is_the_same_at_any_depth(full):
    values = (NOISE * (full / 255)).round()
    opaque = np.dstack([values, np.full(values.shape[:2], 65535)])
    for content in deep_png(values), deep_png(opaque), deep_tiff(values), deep_tiff(values, True):
        assert differs_by(io.BytesIO(content), NOISE) == 0


@pytest.mark.parametrize(("low", "high"), [(180, 230), (0, 60), (0, 15), (126, 130), (126, 127)])
def test_a_pale_dark_or_flat_photo_keeps_its_tones(low, high):
    exact = low + NOISE / 255 * (high - low)
    tones = exact.round()
    deep = [tones, tones * 257, tones * 256]
    if high > 64 and high - low > 3:  # Else it is like a camera's 14 bits, or a thermal image.
        deep.append(exact * 257)
    for values in deep:
        assert differs_by(io.BytesIO(deep_png(values.round())), tones) == 0
        grey = Image.fromarray(values[..., 0].round().astype("u2"))
        assert differs_by(saved(grey, "PNG"), tones[..., :1]) == 0
    for values in [tones, exact] if high - low > 3 else [tones]:
        grey = Image.fromarray((values[..., 0] / 255).astype("f4"))
        assert differs_by(saved(grey, "TIFF"), tones[..., :1]) == 0


@pytest.mark.parametrize(("dead", "tone"), [(np.nan, 0), (-9999, 0), (65535, 255), (np.inf, 255)])
def test_a_dead_pixel_does_not_flatten_the_rest(dead, tone):
    values, expected = GREY[..., 0].astype("f4") + 7424, GREY.copy()
    values[0, 0], expected[0, 0] = dead, tone
    assert differs_by(saved(Image.fromarray(values), "TIFF"), expected) <= 1


@pytest.mark.parametrize(("ink", "backdrop"), [(255, 128), (240, 128), (0, 255), (128, 255)])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_artwork_shows_against_its_backdrop(mode, ink, backdrop):
    artwork = flat("L", ink).resize((53, 37)).convert(mode)
    artwork.putalpha(Image.fromarray(GREY[..., 0] > 200))
    assert differs_by(saved(artwork, "PNG"), np.where(GREY > 200, ink, backdrop)) == 0


def test_only_a_jpeg_is_read_at_a_smaller_size():
    image = Image.fromarray(NOISE).resize((128, 128))
    assert read_photo(saved(image, "HEIF", thumbnails=[64]), at_least=32).size == (128, 128)
    assert read_photo(saved(image, "JPEG"), at_least=32).size == (32, 32)


def test_importing_leaves_pillows_guard_to_the_program():
    check = "import rnnp.images.decoding; assert Image.MAX_IMAGE_PIXELS == 99"
    program = f"from PIL import Image; Image.MAX_IMAGE_PIXELS = 99; {check}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_programs_own_limit_holds(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 9)
    with pytest.raises(UnreadablePhotoError, match="MAX_IMAGE_PIXELS"):
        read_photo(saved(flat("RGB", "red"), "PNG"))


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
            read_photo(content[:length])


def test_a_tiff_with_a_damaged_tag_is_unreadable():
    content = saved(Image.fromarray(NOISE), "TIFF").getvalue()
    strip_offsets = b"\x11\x01\x04\x00"  # The tag, and its type, which becomes text below.
    with pytest.raises(UnreadablePhotoError):
        read_photo(content.replace(strip_offsets, b"\x11\x01\x02\x00", 1))


def test_a_format_that_needs_an_interpreter_is_not_opened():
    with pytest.raises(UnreadablePhotoError, match="known format"):
        read_photo(saved(flat("RGB", "red"), "EPS"))


def test_a_photo_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 63)
    with pytest.raises(UnreadablePhotoError, match="over the limit"):
        read_photo(saved(flat("RGB", "red"), "PNG"))


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (100, 100), (30, 71)])
def test_cropping_equals_feats_transform(size):
    image = Image.fromarray(NOISE).resize(size)
    expected = transforms.CenterCrop(84)(transforms.Resize(92)(image))
    assert np.array_equal(Geometry(84, 92).crop(image), expected)


def test_a_photo_of_the_right_size_is_unchanged():
    assert np.array_equal(Geometry(37, 40).crop(Image.fromarray(NOISE[:, :37])), NOISE[:, :37])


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
