"""The photos' features and previews, read in the background. They lie on disk, not in memory."""

import io
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Lock
from typing import cast

import numpy as np

from rnnp.labels.record import Record
from rnnp.photos.bursts import find_groups, groups_of
from rnnp.photos.embedding import inputs
from rnnp.photos.embedding.embed import Embedded, Outcome
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.feature_rows import FeatureFiles
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.recognition import hashes_of
from rnnp.util.console import printable, say
from rnnp.util.files import cache_folder

LARGE = 1600  # The longer side of a photo that is shown by itself.


class PhotoStore:
    """Reads the photos in the order of `paths`. A photo's number is its place in that list."""

    def __init__(
        self, paths: Sequence[Path], files: FeatureFiles, encoder: Encoder, device: str
    ) -> None:
        self.paths, self.files, self._encoder, self._device = paths, files, encoder, device
        self.contents: list[tuple[Path, str]] = []  # Each readable photo, and its pixels' hash.
        self._stamps: dict[Path, object] = {}  # Each file's stamp at the time that it was read.
        self._first_copies: dict[bytes, int] = {}
        self.numbers = {path: number for number, path in enumerate(paths)}
        self.tried = 0  # How many have been read, or found unreadable.
        self.is_ready = np.zeros(len(paths), bool)
        self.hashes = np.zeros(len(paths), np.int64)
        self.finished = Event()
        self._groups = np.arange(len(paths))
        self._details: dict[int, tuple[int, int, bytes, float | None]] = {}
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._files = [TemporaryFile(dir=cache_folder()) for _ in range(2)]  # noqa: SIM115
        shape = len(paths), sum(files.views) or len(encoder.probe)
        self.features = np.memmap(self._files[0], np.float32, "w+", shape=shape)
        self._previews, self._seeking = self._files[1], Lock()

    @property
    def is_whole(self) -> bool:
        """Whether every photo has been read, or found unreadable."""
        return self.tried == len(self.paths)

    def read(self, labels: Sequence[str], stored: Sequence[ExampleSet]) -> Generator[int]:
        """Embed the photos, and yield the number tried after each one.

        The first photos have these `labels`, and are searched for bursts once they are all read.
        A feature file's row that is one of the `stored` ones, but for rounding, takes its hash.
        """
        photos = self.files.outcomes(self.paths, self._encoder, previews=True, device=self._device)
        with closing(cast(Generator[Outcome], photos)) as outcomes:
            for number, outcome in enumerate(outcomes):
                if isinstance(outcome, str):
                    say(printable(f"Left out {self.paths[number]} (unreadable: {outcome})"))
                else:
                    self._keep(number, outcome)
                self.tried += 1
                if self.tried == len(labels) and not self.files:
                    self._find_bursts(labels)
                yield self.tried
        if self.files:
            for known in stored:
                self.hashes = known.hashes_as_known(np.asarray(self.features), self.hashes)

    def readable(self, paths: Iterable[Path]) -> list[int]:
        """Return the numbers of those of the photos that have been read."""
        numbers = map(self.numbers.get, paths)
        return [number for number in numbers if number is not None and self.is_ready[number]]

    def has_changed(self, photo: Path) -> bool:
        """Whether the file has gone, or was replaced, since it was read."""
        return photo in self._stamps and self._stamps[photo] != _stamp(photo)

    def preview(self, number: int) -> bytes:
        start, size, *_ = self._details[number]
        with self._seeking:
            self._previews.seek(start)
            return self._previews.read(size)

    def enlarged(self, number: int) -> bytes:
        """Encode the photo as a JPEG without metadata, which any browser can show."""
        with inputs.room_to_decode(self.paths[number], LARGE // 2):
            photo = inputs.decode(self.paths[number], LARGE // 2, self._encoder.scales)
            photo.thumbnail((LARGE, LARGE))
            photo.save(file := io.BytesIO(), "JPEG", quality=88, exif=b"", xmp=b"", comment=b"")
        return file.getvalue()

    def examples(self, numbers: np.ndarray, records: Sequence[Record]) -> ExampleSet:
        examples = ExampleSet.of_features(np.asarray(self.features[numbers]), records)
        examples.groups[:], examples.hashes[:] = self._groups[numbers], self.hashes[numbers]
        if self.files:
            rows = [self.files.rows[self.paths[number]] for number in numbers]
            examples.groups[:] = groups_of(examples.features, rows, records)
        return examples

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _keep(self, number: int, photo: Embedded) -> None:
        with self._seeking:
            start = self._previews.seek(0, io.SEEK_END)
            self._previews.write(photo.preview)
        self._details[number] = start, len(photo.preview), photo.pixels, photo.taken
        self.features[number], self.hashes[number] = photo.features, hashes_of([photo])[0]
        self._groups[number] = self._groups[self._first_copies.setdefault(photo.pixels, number)]
        if not self.files:
            path = self.paths[number]
            self._stamps[path] = _stamp(path)
            self.contents.append((path, photo.pixels.hex()))
        self.is_ready[number] = True

    def _find_bursts(self, labels: Sequence[str]) -> None:
        numbers = [n for n, label in enumerate(labels) if label and self.is_ready[n]]
        photos = [
            Embedded(self.features[n], self.preview(n), *self._details[n][2:]) for n in numbers
        ]
        groups = find_groups(photos, [labels[number] for number in numbers])
        self._groups[numbers] = len(self.paths) + groups


def _stamp(photo: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = photo.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
