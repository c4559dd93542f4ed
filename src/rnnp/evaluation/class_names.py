"""The features of a split's class names, for a backbone that can read text."""

import re
from collections.abc import Sequence

from torch import Tensor

from rnnp.data.sources.benchmark import WORDNET_ID
from rnnp.data.sources.packed import UNNAMED
from rnnp.nets.backbone import Backbone

ONLY_NUMBERED = re.compile(rf"({UNNAMED})?\d+")


def describe_classes(backbone: Backbone, classes: Sequence[str]) -> Tensor | None:
    """Embed the classes' names, as [classes, width].

    Return None if the backbone cannot read text, or if the classes have numbers for names.
    """
    if not backbone.reads_names or all(map(ONLY_NUMBERED.fullmatch, classes)):
        return None
    return backbone.describe(in_words(classes))


def in_words(classes: Sequence[str]) -> list[str]:
    """Replace each of ImageNet's WordNet ids, such as n02129165, by its first name: "lion"."""
    if not any(map(WORDNET_ID.fullmatch, classes)):
        return list(classes)
    from timm.data import ImageNetInfo  # It is slow to import, and few runs need it.

    known = ImageNetInfo().label_descriptions(as_dict=True)
    assert isinstance(known, dict)
    return [known[name].partition(",")[0] if name in known else name for name in classes]
