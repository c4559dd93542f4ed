"""Writing files whole or not at all, and building cache entries once."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from filelock import FileLock
from platformdirs import user_cache_path

from rnnp.errors import InputError
from rnnp.util.console import say


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file whose content reaches `path` only once it is complete.

    Only the content changes: a symbolic link still leads to the file, the file keeps its owner and
    its permissions, and a device or a pipe is written to.
    """
    if path.exists() and not path.is_file():
        with TemporaryFile() as whole:
            yield whole
            whole.seek(0)
            with path.open("wb") as stream:
                shutil.copyfileobj(whole, stream)
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    name = path.name if len(os.fsencode(path.name)) < 230 else path.name[:50]  # The limit is 255.
    partial = path.with_name(f".{name}.{uuid.uuid4().hex[:8]}.partial")
    exists = os.path.lexists(path)
    try:
        partial.touch(0o600 if exists else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            yield file
            file.flush()
            if exists:
                _copy_access(path, partial)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    """Copy the group, owner and permissions, as far as this user and this file system may."""
    with suppress(FileNotFoundError):  # Another process may have just removed it.
        status = source.stat()
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError, AttributeError):  # Windows has no `chown`.
                os.chown(target, owner, group)
        with suppress(OSError):
            shutil.copystat(source, target)  # Unlike `copymode`, it takes access control lists too.
        os.utime(target)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = content["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged: run its job again.") from error
    require_format(path, version, newest_format)
    return content


def require_format(path: Path, version: int, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise InputError(
            f"{path} has format {version}, and this rnnp reads up to {newest}: upgrade rnnp."
        )


def cache_folder() -> Path:
    return Path(os.environ.get("RNNP_CACHE") or user_cache_path("rnnp")).absolute()


def build_once(path: Path, build: Callable[[], None], is_whole: Callable[[], bool]) -> None:
    """Call `build` if `path` is missing or damaged. Processes that ask together wait for the first.

    `build` must create `path` last, and atomically. Its other files share the stem of `path`.
    """
    if path.exists() and is_whole():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            if is_whole():
                return
            say(f"{path} is damaged, and is being made again.")
            path.unlink(missing_ok=True)
        for left_by_a_kill in path.parent.glob(f".{path.stem}.*.partial"):
            left_by_a_kill.unlink()
        build()
