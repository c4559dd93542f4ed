"""A demonstration data set: characters from matplotlib's fonts, distorted."""

from functools import lru_cache
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample

from rnnp.data.source import Listing, Source
from rnnp.fingerprint import fingerprint, stamp_files

VERSION = 0  # Part of the cache key: raise it when the drawing changes.
SIZE = 24
CANVAS = 2 * SIZE
IMAGES_PER_CLASS = 48
FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "DejaVuSansMono",
    "STIXGeneral",
)
CHARACTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZabdefghijkmnqrty2345678#$%&?@ΓΔΘΛΞΠΣΦΨΩαβγδεζηθλμξπςσφψωБДЖИЛЦЧШЪЫЭЮЯ£¥§¶ßæþð"


def characters_of(split: str) -> str:
    turns = {"val": (0,), "test": (1,), "train": (2, 3, 4)}[split]
    return "".join(c for position, c in enumerate(CHARACTERS) if position % 5 in turns)


def glyphs_source(split: str) -> Source:
    characters = characters_of(split)
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    files = [folder / f"{name}.ttf" for name in FONTS]

    def load() -> Listing:
        fonts = [ImageFont.truetype(file, 30) for file in files]

        @lru_cache(1)
        def images_of(character: str) -> np.ndarray:
            return _distort(character, fonts)

        def read(row: int) -> Image.Image:
            position, number = divmod(row, IMAGES_PER_CLASS)
            return Image.fromarray(images_of(characters[position])[number]).convert("RGB")

        return Listing(
            [f"U+{ord(c):04X}" for c in characters for _ in range(IMAGES_PER_CLASS)], read
        )

    return Source(fingerprint(VERSION, characters, stamp_files(files)), load)


def _distort(character: str, fonts: list[ImageFont.FreeTypeFont]) -> np.ndarray:
    random = np.random.default_rng(ord(character))
    drawn = []
    for font in fonts:
        canvas = Image.new("L", (CANVAS, CANVAS))
        ImageDraw.Draw(canvas).text((SIZE, SIZE), character, 255, font, anchor="mm")
        drawn.append(np.asarray(canvas))
    n = IMAGES_PER_CLASS
    ink = torch.tensor(np.stack(drawn)[np.arange(n) % len(drawn), None]).float()
    affine = torch.tensor(np.eye(2, 3) + random.uniform(-0.25, 0.25, (n, 2, 3))).float()
    grid = affine_grid(affine, list(ink.shape), align_corners=False)
    return avg_pool2d(grid_sample(ink, grid, align_corners=False), 2)[:, 0].byte().numpy()
