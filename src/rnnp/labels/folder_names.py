"""The names of the folders that `rnnp sort` makes, and the classes that they stand for."""

import os
import re
import unicodedata
from hashlib import sha256
from urllib.parse import unquote

from rnnp.images.decoding import is_clutter

DOUBTFUL, UNLABELLED = "_doubtful", "_unlabelled"
SET_APART = DOUBTFUL, UNLABELLED, "_unfamiliar"  # rnnp 0.3.0 sorted into `_unfamiliar` too.
# CVAT, FiftyOne, Roboflow and people put the photos that have no label in such folders.
NO_LABEL = re.compile(r"_*(no[-_ ]?labels?|(un|not[-_ ]?)labell?ed)_*", re.IGNORECASE)
# In a name, some system would take these characters for a path, or drop, hide or refuse them.
UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$|%(?=[0-9A-Fa-f]{2})')
DEVICE = re.compile(
    r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE
)  # Windows reserves these.
LONGEST_NAME = 200  # In bytes.


def is_unlabelled_name(name: str) -> bool:
    """Whether a folder of this name holds photos that have no label."""
    return name.lower() in SET_APART or bool(NO_LABEL.fullmatch(name))


def folder_name(name: str) -> str:
    """Return a folder's name for a class, which is valid on every system and no other class's.

    Characters that a system would refuse or misread are escaped as in a URL.
    """

    def escaped(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode())

    safe = UNSAFE.sub(lambda found: escaped(found[0]), name)
    if DEVICE.fullmatch(safe) or is_clutter(safe) or is_unlabelled_name(safe):
        safe = escaped(safe[0]) + safe[1:]
    if len(spelt := safe.encode(errors="surrogateescape")) > LONGEST_NAME:
        return f"{spelt[:LONGEST_NAME].decode(errors='ignore')}~{sha256(spelt).hexdigest()[:8]}"
    return safe


def class_name(folder: str) -> str:
    """Return the class that a folder stands for, or "" if none. This undoes `folder_name`."""
    if is_unlabelled_name(folder):
        return ""
    name = os.fsencode(folder).decode(errors="backslashreplace")  # A label must be valid text.
    if "%" in name and folder_name(unquote(name)) == name:
        name = unquote(name)
    return unicodedata.normalize("NFC", name)
