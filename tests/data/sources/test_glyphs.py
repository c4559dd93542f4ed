import numpy as np
import torch
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageFilter, ImageFont

from rnnp.data.sources import glyphs
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry


def test_the_splits_share_no_character():
    train, val, test = (glyphs.characters_of(split) for split in SPLITS)
    assert len(set(train + val + test)) == len(train + val + test) == len(glyphs.CHARACTERS) > 200
    assert min(len(val), len(test)) >= 20


def test_every_font_has_every_character():
    for file in glyphs.font_files():
        assert set(map(ord, glyphs.CHARACTERS)) <= FT2Font(str(file)).get_charmap().keys()


def likeness(characters):
    """[characters, characters]: the correlation of blurred shapes, averaged over two fonts."""
    fonts = [ImageFont.truetype(file, glyphs.CANVAS) for file in glyphs.font_files()[:4:2]]

    def shape(character, font):
        image = Image.fromarray(glyphs.draw(character, font))
        return np.ravel(
            image.crop(image.getbbox()).resize((20, 20)).filter(ImageFilter.GaussianBlur(1))
        )

    alike = np.mean([np.corrcoef([shape(c, font) for c in characters]) for font in fonts], 0)
    return alike - np.eye(len(characters))


def test_no_two_characters_look_alike():
    for twins in "A\N{GREEK CAPITAL LETTER ALPHA}", "Cc", "O0", "Xx":
        assert likeness(twins).max() > 0.85
    assert likeness(glyphs.CHARACTERS).max() < 0.85


def test_a_split_is_the_same_every_time_and_its_images_differ(monkeypatch, tmp_path):
    stores = []
    for cache in "first", "second":
        monkeypatch.setenv("RNNP_CACHE", str(tmp_path / cache))
        stores.append(glyphs.Glyphs().open("val", Geometry.of_feat(glyphs.Glyphs.image_size)))
    store = stores[0]
    assert store.fingerprint == stores[1].fingerprint
    assert store.size == 24
    assert min(store.counts.values()) >= 45
    images = store[torch.arange(len(store))].numpy()
    assert len({image.tobytes() for image in images}) == len(store)
    assert "demonstration" in store.notes[0]
