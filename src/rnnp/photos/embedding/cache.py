"""A cache of photos' features and previews. It knows a photo by its content, wherever it lies."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rnnp.errors import InputError
from rnnp.util.files import cache_folder

FORMAT = 2  # Raise it when a photo's pixels or preview would come out differently.
TABLE = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"


class UnusableCacheError(InputError):
    """The cache is damaged, or can't be written."""


class Cache:
    """A store of bytes by key. New entries are written together, at `save` or on closing."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._unsaved: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        if key in self._unsaved:
            return self._unsaved[key]
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        self._unsaved[key] = value

    def remember(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """Return the entry, and compute it first if it is missing."""
        if not (value := self.get(key)):
            self.put(key, value := compute())
        return value

    def save(self) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO entries VALUES (?, ?)", self._unsaved.items())
        self._unsaved.clear()


@contextmanager
def open_cache() -> Iterator[Cache]:
    folder = cache_folder() / "photos"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds private photos' previews.
    except OSError as error:
        raise _unusable(folder, error) from error
    try:
        with closing(sqlite3.connect(folder / f"cache-{FORMAT}.sqlite", timeout=60)) as database:
            database.execute(TABLE)
            yield (cache := Cache(database))
            cache.save()
    except sqlite3.Error as error:
        raise _unusable(folder, error) from error


def _unusable(folder: Path, error: Exception) -> UnusableCacheError:
    return UnusableCacheError(
        f"The cache in {folder} cannot be used ({error}): delete it, "
        "or set RNNP_CACHE to another folder."
    )
