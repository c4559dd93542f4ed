"""Keeping absolute paths, and so the user's name, out of the files that people share."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from rnnp.util.arguments import map_values

ELIDED = ".../"  # This stands for the folders that were left out.
LOCAL_DIR = "local-dir:"  # A timm model's name starts with this if it is a folder's path.
# This matches the folders of a path within a sentence, as long as their names have no spaces.
FOLDERS = re.compile(
    rf"""(?:(?<![^\s'"(=\[])|(?<={LOCAL_DIR}))(?:/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+"""
)


def without_paths(settings: Any) -> Any:
    """Make each absolute path relative to the working folder, or else shorten it to `.../NAME`."""
    return map_values(_without_path, settings)


def _without_path(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(LOCAL_DIR):
        return LOCAL_DIR + _without_path(value.removeprefix(LOCAL_DIR))
    return _shortened(path) if (path := absolute_path(value)) else value


def with_paths(stored: Any, whole: Any) -> Any:
    """Undo `without_paths` on the `stored` settings, given the `whole` ones that they came from."""
    if isinstance(stored, dict):
        own = whole if isinstance(whole, dict) else {}
        return {key: with_paths(value, own.get(key)) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(whole, list) and len(stored) == len(whole):
        return list(map(with_paths, stored, whole))
    if all(isinstance(each, str) and each.startswith(LOCAL_DIR) for each in (stored, whole)):
        return LOCAL_DIR + with_paths(*(each.removeprefix(LOCAL_DIR) for each in (stored, whole)))
    if not (isinstance(stored, str) and (path := absolute_path(whole))):
        return stored
    if path.name != Path(stored).name and stored not in (".", ELIDED):
        return stored  # They are different paths, as when a checkpoint is copied into another run.
    has_moved = path_exists(stored) and not path_exists(whole)  # The working folder moved.
    return str(Path(stored).absolute()) if has_moved else whole


def path_exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # The text is too long for a path, or `~name` is no user.
        return False


def text_without_paths(text: str, settings: Any = ()) -> str:
    """Shorten the absolute paths in a sentence. Those in `settings` are found even with spaces."""
    values: list[Any] = []
    map_values(values.append, settings)
    words = (value.removeprefix(LOCAL_DIR) for value in values if isinstance(value, str))
    for path in sorted(filter(absolute_path, words), key=len, reverse=True):
        text = _replace(text, path, without_paths(path))
    for folder, short in (_working_folder(), ""), (Path.home(), ELIDED):
        if folder and folder.name:
            text = _replace(text, f"{folder}{os.sep}", short)
    return FOLDERS.sub(ELIDED, text)


def common_start(paths: Iterable[Sequence[str]]) -> list[str]:
    """Return the leading parts that all these split paths share."""
    levels = zip(*paths, strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def from_common_folder(files: Sequence[str]) -> list[str]:
    """Make absolute paths relative to the deepest folder that holds them all, or shorten them."""
    paths = [absolute_path(file) for file in files]
    common = common_start({path.parts[:-1] for path in paths if path})
    if len(common) < 2 or Path(*common) in Path.home().parents:  # The rest would name a user.
        return list(map(without_paths, files))
    return [
        "/".join(path.parts[len(common) :]) if path else file
        for file, path in zip(files, paths, strict=True)
    ]


def absolute_path(value: Any) -> PurePath | None:
    """Return the value as a path if it is an absolute one, on this system or on any other."""
    kinds = (PurePosixPath, PureWindowsPath) if isinstance(value, str) else ()
    return next((path for kind in kinds if (path := kind(value)).is_absolute() and path.name), None)


def _shortened(path: PurePath) -> str:
    if (here := _working_folder()) and path.is_relative_to(here):
        return path.relative_to(here).as_posix()
    # Every run's checkpoints have the same names, so its folder says which is meant.
    kept = path.parts[1:][-2 if path.name in ("best.ckpt", "last.ckpt") else -1 :]
    return ELIDED + "/".join(part for part in kept if part != Path.home().name)


def _working_folder() -> Path | None:
    """Return the working folder, or None if paths from it would hold the user's name."""
    here = Path.cwd()
    return None if here in Path.home().parents else here


def _replace(text: str, path: str, short: str) -> str:
    return re.sub(rf"(?<![\w.]){re.escape(path)}", lambda _: short, text)
