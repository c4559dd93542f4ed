"""Fetching a benchmark from learn2learn's Zenodo record, with the record's own checksums."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock
from tqdm import tqdm

from rnnp.console import progress, say
from rnnp.data.store import require_space
from rnnp.errors import InputError
from rnnp.files import atomic_write

ZENODO = "https://zenodo.org"
RECORD = 7978538
REMEDY = "Try again later, or give your own copy as data.path."


@dataclass(frozen=True)
class _Published:
    size: int
    md5: str


def download(title: str, names: Sequence[str], folder: Path, zenodo: str) -> None:
    """Fetch those of `names` that `folder` lacks. Each appears whole and checked, or not at all."""
    is_new, lock = not folder.exists(), folder / ".download.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            try:
                _fetch_missing(title, names, folder, zenodo.rstrip("/"))
            finally:
                with suppress(OSError):
                    lock.unlink()
                    if is_new:
                        folder.rmdir()  # Only if it is empty.
    except OSError as error:  # The errors of `requests` are among these.
        cause = " ".join(str(error).split())
        raise InputError(f"Downloading {title} to {folder} failed ({cause}). {REMEDY}") from error


def _fetch_missing(title: str, names: Sequence[str], folder: Path, zenodo: str) -> None:
    missing = [name for name in names if not (folder / name).is_file()]
    if not missing:
        return
    for name in missing:
        for left_by_a_kill in folder.glob(f".{name}.*.partial"):
            left_by_a_kill.unlink()
    files = _read_record(f"{zenodo}/api/records/{RECORD}", missing)
    total = sum(file.size for file in files.values())
    say(
        f"Downloading {title}, {tqdm.format_sizeof(total, 'B')}, to {folder}. "
        "ImageNet's images are for non-commercial research only."
    )
    require_space(folder, total, "give another data.path")
    with progress("Downloading", total=total, unit="B") as bar:
        bar.unit_scale = True
        for name, published in files.items():
            url = f"{zenodo}/records/{RECORD}/files/{name}?download=1"
            with atomic_write(folder / name) as file:
                received = _Checked(url, file, published.size, bar)
                _get(url, received)
                if received.md5.hexdigest() != published.md5:
                    raise InputError(f"{url} doesn't match the record's checksum. {REMEDY}")


def _read_record(url: str, names: Sequence[str]) -> dict[str, _Published]:
    content = io.BytesIO()
    _get(url, content)
    _refuse_page(url, content.getvalue())
    try:
        files = {
            file["key"]: _Published(int(file["size"]), file["checksum"].removeprefix("md5:"))
            for file in json.loads(content.getvalue())["files"]
        }
        return {name: files[name] for name in names}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{url} doesn't give the size and checksum of each of {', '.join(names)}. {REMEDY}"
        ) from error


def _get(url: str, sink: object) -> None:
    from pooch import HTTPDownloader  # Slow to import, and seldom needed.

    HTTPDownloader(chunk_size=2**20)(url, sink, None)


def _refuse_page(url: str, start: bytes) -> None:
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise InputError(f"{url} sent an HTML page in place of the data. {REMEDY}")


class _Checked:
    """Passes a download on to a file, hashing it, and stops one that is plainly wrong."""

    def __init__(self, url: str, file: IO[bytes], size: int, bar: tqdm) -> None:
        self.url, self.file, self.size, self.bar = url, file, size, bar
        self.md5 = hashlib.md5(usedforsecurity=False)
        self.flush = file.flush

    def write(self, chunk: bytes) -> None:
        if self.file.tell() == 0:
            _refuse_page(self.url, chunk)
        if self.file.tell() + len(chunk) > self.size:
            raise InputError(f"{self.url} is larger than the record says. {REMEDY}")
        self.md5.update(chunk)
        self.file.write(chunk)
        self.bar.update(len(chunk))
