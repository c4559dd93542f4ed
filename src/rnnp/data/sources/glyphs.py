"""A demonstration data set: characters from matplotlib's fonts, bent, scratched and noisy."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate

from rnnp.data.datasets import DataSource
from rnnp.data.listing import Listing, Source
from rnnp.util.fingerprint import fingerprint, stamp_files

VERSION = 2  # Part of the cache key: raise it when the drawing changes.
SIZE = 24
CANVAS = 2 * SIZE  # Drawing larger, then averaging, smooths the edges.
IMAGES_PER_CLASS = 48
FONTS = [
    f"DejaVu{face}{weight}" for face in ("Sans", "Serif", "SansMono") for weight in ("", "-Bold")
]
# No two of these look alike at one size. That is why A is here without Alpha, and C without c.
CHARACTERS = (
    "0123456789ACDEGHJKLMNPQRSTUVWXYZabdefgimnrtΔΞΣΦΨαδεζλμξπςσωϞϠϡЉЊ"  # noqa: RUF001
    'ЋДЖЦЧШЪЫЮЯиђ!"#$%&*+=<>?@~¢£¤§©¬®±¶¿ÆßæŒœƕƪǂɐəɮʁʃʇʉʕʖʞʤʦʧ€←↑→↓↜↝'
    "↭↯↶↷↸↹↺↻⇄⇅⇆⇋⇐⇑⇒⇓∂∃∇∓√∝∞∸∹∺≃≈≐≑≔≤≥⊃⊆⊇⊕⊗⊢⊣⊥⌂⌐◊♮აგდეზთკლჟრტუფქყშჩცწ"
    "ჭჯჰჱჴჵჶԱԲԳԴԸԹԺԻԾԿՀՃՄՆՇՊՔթխճմչպջփ☺♀♂♠♥♪♫⌘☸♃♄♅♆⌥∛₦₴‽"
)
# The characters are dealt out seven at a time. These are each split's positions among the seven.
TURNS = {"test": (0,), "val": (1,), "train": (2, 3, 4, 5, 6)}

# How far the drawings are distorted. SHIFT and WOBBLE are shares of half the image's side.
ROTATION = np.radians(40)
STRETCH = 0.2
SCALES = (0.8, 1.15)
SHIFT = 0.15
WOBBLE = 0.115
SCRATCHES = 3
GRAIN = 0.1


class Glyphs(DataSource):
    """`data=glyphs`. Its images are drawn on first use, so it needs no files."""

    image_size = SIZE
    training_notice = (
        "Training on glyphs, as a quick demonstration. To train on mini-ImageNet "
        "(docs/training.md):\n  python train.py data=mini_imagenet data.path=FOLDER"
    )

    def locate(self, split: str) -> Source:
        characters, files = characters_of(split), font_files()
        stamp = fingerprint(VERSION, characters, stamp_files(files))
        note = (
            "glyphs is a generated demonstration. To train on mini-ImageNet, add "
            "data=mini_imagenet, with data.path=FOLDER or data.download=true."
        )
        return Source(lambda: stamp, lambda: _listing(characters, files), notes=[note])


def characters_of(split: str) -> str:
    turn_count = sum(map(len, TURNS.values()))
    return "".join(c for n, c in enumerate(CHARACTERS) if n % turn_count in TURNS[split])


def font_files() -> list[Path]:
    from matplotlib import get_data_path  # Slow to import, and other data sets don't need it.

    return [Path(get_data_path(), "fonts", "ttf", f"{name}.ttf") for name in FONTS]


def _listing(characters: str, files: list[Path]) -> Listing:
    fonts = [
        ImageFont.truetype(file, CANVAS, layout_engine=ImageFont.Layout.BASIC) for file in files
    ]

    @lru_cache(1)
    def images_of(character: str) -> np.ndarray:
        ink = np.stack([draw(character, font) for font in fonts])
        return _distort(ink, np.random.default_rng(ord(character)))

    def read(row: int) -> Image.Image:
        position, number = divmod(row, IMAGES_PER_CLASS)
        return Image.fromarray(images_of(characters[position])[number]).convert("RGB")

    names = [f"U+{ord(character):04X}" for character in characters]
    return Listing([name for name in names for _ in range(IMAGES_PER_CLASS)], read)


def draw(character: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    """Draw the character in the middle two thirds of a [CANVAS, CANVAS] uint8 array."""
    page = Image.new("L", (4 * CANVAS, 4 * CANVAS))
    ImageDraw.Draw(page).text((2 * CANVAS, 2 * CANVAS), character, 255, font, anchor="mm")
    left, top, right, bottom = page.getbbox() or (0, 0, *page.size)
    x, y, half = (left + right) / 2, (top + bottom) / 2, 0.75 * max(right - left, bottom - top)
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(page.resize((CANVAS, CANVAS), Image.Resampling.BILINEAR, box))


def _distort(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Make a class's images, [IMAGES_PER_CLASS, SIZE, SIZE] uint8, from one drawing per font."""
    pages = [_scratch(ink[n % len(ink)], random) for n in range(IMAGES_PER_CLASS)]
    images = torch.tensor(np.stack(pages))[:, None] / 255
    images = grid_sample(images, _warps(len(images), random), align_corners=False)
    grey = avg_pool2d(images, CANVAS // SIZE)[:, 0].numpy()
    paper = random.uniform(0.7, 1, (len(grey), 1, 1))
    pen = random.uniform(0, 0.3, (len(grey), 1, 1))
    grey = paper + (pen - paper) * grey + random.normal(0, GRAIN, grey.shape)
    return (255 * grey.clip(0, 1)).round().astype(np.uint8)


def _scratch(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rub out one line, and add some stray ones."""
    page = Image.fromarray(ink)
    pen = ImageDraw.Draw(page)
    for shade, width in [(0, 3)] + [(200, 2)] * SCRATCHES:
        pen.line(random.uniform(0, CANVAS, 4).tolist(), shade, width)
    return np.asarray(page)


def _warps(count: int, random: np.random.Generator) -> Tensor:
    """Draw sampling grids, [count, CANVAS, CANVAS, 2]: an affine map plus a smooth wobble."""
    angle = random.uniform(-ROTATION, ROTATION, count)
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1)
    stretch = np.eye(2) + random.uniform(-STRETCH, STRETCH, (count, 2, 2))
    linear = turn.reshape(count, 2, 2) @ stretch / random.uniform(*SCALES, (count, 1, 1))
    affine = np.concatenate([linear, random.uniform(-SHIFT, SHIFT, (count, 2, 1))], 2)
    grid = affine_grid(torch.tensor(affine).float(), [count, 1, CANVAS, CANVAS], False)
    knots = torch.tensor(random.normal(0, WOBBLE, (count, 2, 5, 5))).float()
    return grid + interpolate(knots, CANVAS, mode="bilinear", align_corners=True).movedim(1, -1)
