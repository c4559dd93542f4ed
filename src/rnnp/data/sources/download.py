"""Downloading a benchmark, from its makers' archive or from learn2learn's Zenodo record.

A transfer resumes where it broke off, even in a later command. pooch is not used, since it can't.
"""

import hashlib
import os
import shutil
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests
from filelock import FileLock
from tqdm import tqdm
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from rnnp.data.sources.benchmark import Benchmark, Published
from rnnp.data.store import require_space
from rnnp.errors import InputError
from rnnp.util.console import progress, say

RECORD = 7978538
REMEDY = "Try again later, or give your own copy as data.path."
TIMEOUT = 60  # Seconds without a byte, after which a connection counts as broken.
CHUNK = 2**20


class _Retry(Retry):
    """Retries as urllib3 does, and tells the user about each wait."""

    def sleep(self, response: Any = None) -> None:
        wait = (response and self.get_retry_after(response)) or self.get_backoff_time()
        say(f"The server is busy, or the connection broke: trying again in {wait:.0f} s.")
        super().sleep(response)


BUSY = 408, 429, 500, 502, 503, 504
RETRY = _Retry(total=6, backoff_factor=2, status_forcelist=BUSY, raise_on_status=False)


def download(benchmark: Benchmark, folder: Path, zenodo: str) -> None:
    """Fetch the files that `folder` lacks. Each appears whole and checked, or not at all."""
    is_new, lock = not folder.exists(), folder / ".download.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            try:
                if not benchmark.is_downloaded(folder):  # Another job may have been here first.
                    _fetch_missing(benchmark, folder, zenodo.rstrip("/"))
            finally:
                with suppress(OSError):
                    lock.unlink()
                    if is_new:
                        folder.rmdir()  # This fails, as it should, if anything has arrived.
    except (OSError, tarfile.TarError) as error:  # The errors of `requests` are OSErrors too.
        cause = " ".join(str(error).split())
        raise InputError(
            f"Downloading {benchmark.title} to {folder} failed ({cause}). "
            f"What has arrived is kept. {REMEDY}"
        ) from error


def _fetch_missing(benchmark: Benchmark, folder: Path, zenodo: str) -> None:
    if archive := benchmark.archive:
        files = {archive.folder: archive}
        terms = f"It comes from {archive.url}, on its makers' terms."
    else:
        files = _read_record(zenodo, [n for n in benchmark.downloads if not (folder / n).is_file()])
        terms = "ImageNet's images are for non-commercial research only."
    partials = {name: folder / f".{name}.partial" for name in files}
    size = sum(file.size - _size(partials[name]) for name, file in files.items())
    say(f"Downloading {benchmark.title}, {tqdm.format_sizeof(size, 'B')}, to {folder}. {terms}")
    require_space(folder, size, "give another data.path")
    with progress("Downloading", total=size, unit="B") as bar:
        bar.unit_scale = True
        for name, file in files.items():
            _complete(partials[name], file, bar)
            (_unpack if file.folder else Path.replace)(partials[name], folder / name)


def _read_record(zenodo: str, names: Sequence[str]) -> dict[str, Published]:
    """Ask Zenodo for the size and the checksum of each of these files."""
    response = _get(url := f"{zenodo}/api/records/{RECORD}")
    _refuse_page(url, response.content)
    try:
        files = {
            file["key"]: Published(
                f"{zenodo}/records/{RECORD}/files/{file['key']}?download=1",
                int(file["size"]),
                file["checksum"].removeprefix("md5:"),
            )
            for file in response.json()["files"]
        }
        return {name: files[name] for name in names}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{url} doesn't give the size and checksum of each of {', '.join(names)}. {REMEDY}"
        ) from error


def _complete(partial: Path, published: Published, bar: tqdm) -> None:
    """Fetch what the file `partial` lacks. It is deleted only if it is known to be wrong."""
    retry, furthest = RETRY, _size(partial)
    while furthest < published.size:
        # `_get` retries a failed request, and this loop retries a body that breaks off.
        with suppress(HTTPError):
            _append(partial, published, bar)
        if _size(partial) > furthest:
            retry, furthest = RETRY, _size(partial)
        if furthest < published.size:
            try:
                retry = retry.increment("GET", published.url)
            except HTTPError as error:
                raise ConnectionError(f"{published.url} keeps breaking off") from error
            retry.sleep()
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    if md5.hexdigest() != published.md5:
        too_large = "is larger than its published size, and " * (furthest > published.size)
        partial.unlink()
        raise InputError(f"{published.url} {too_large}doesn't match its checksum. {REMEDY}")


def _append(partial: Path, published: Published, bar: tqdm) -> None:
    """Make one request for the rest of the file. It stops once it has more than it should."""
    with _get(published.url, start := _size(partial)) as response:
        if not (chunk := response.raw.read1(CHUNK, decode_content=True)):
            return
        is_rest = response.status_code == requests.codes.partial_content
        if not is_rest:  # The server ignored the range, and sends the file from its start.
            _refuse_page(published.url, chunk)
            bar.update(-start)
        with partial.open("ab" if is_rest else "wb") as file:
            while chunk and file.tell() <= published.size:
                bar.update(file.write(chunk))
                chunk = response.raw.read1(CHUNK, decode_content=True)


def _get(url: str, start: int = 0) -> requests.Response:
    """Request the file from the byte `start` on, and wait for a server that is busy."""
    # Zenodo blocks the default user agent of `requests`. Compression is turned off because a
    # range counts bytes as they are sent, and we count them as they are saved.
    headers = {"User-Agent": f"rnnp/{version('rnnp')}", "Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={start}-"} if start else {}
    session = requests.Session()
    for scheme in "http://", "https://":
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=RETRY))
    response = session.get(url, headers=headers, stream=True, timeout=TIMEOUT)
    response.raise_for_status()
    return response


def _refuse_page(url: str, start: bytes) -> None:
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise ConnectionError(f"{url} sent an HTML page in place of the data")


def _unpack(archive: Path, folder: Path) -> None:
    """Take the folder with the name of `folder` out of a tar file, and then delete the file."""
    unpacked = archive.with_suffix(".unpacking")
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
        tar.extractall(unpacked)
    (unpacked / folder.name).replace(folder)
    shutil.rmtree(unpacked)
    archive.unlink()


def _size(partial: Path) -> int:
    return partial.stat().st_size if partial.exists() else 0
