"""Making sure, before any work, that writing the results will destroy nothing."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from rnnp.errors import InputError
from rnnp.images.decoding import is_photo

TABLE, PAGE = "labels.csv", "review.html"  # The files that `audit` writes.
HOLDS_LABELS = "holds the labels"


@contextmanager
def reserved(
    outputs: Sequence[Path | None], inputs: Mapping[Path, str], overwrite: bool
) -> Iterator[None]:
    """Refuse outputs that would destroy something, and keep other commands off them meanwhile.

    `inputs` are the files that must never be replaced, each with its role, such as "is the model".
    An output that is a symbolic link is judged by the file that it leads to.
    """
    with ExitStack() as locks:
        for output in filter(None, outputs):
            target = Path(os.path.realpath(output))
            if output.is_dir() or is_photo(output) or is_photo(target):
                raise InputError(
                    f"{output} names a folder or a photo: give the output another name."
                )
            for source, role in inputs.items() if output.exists() else ():
                if source.exists() and output.samefile(source):
                    raise InputError(f"{output} {role}, and would be lost: choose another output.")
            if output.is_file() or not output.exists():  # A device or a pipe can't be locked.
                locks.enter_context(_locked(target))
            if os.path.lexists(output) and not overwrite:
                raise InputError(f"{output} exists: choose another output, or add --overwrite.")
        yield


def inputs_to_predict(model: Path | None, photos: Sequence[Path]) -> dict[Path, str]:
    """Return the inputs of `predict` with their roles, as `reserved` takes them."""
    return dict.fromkeys(photos, "is to be classified") | ({model: "is the model"} if model else {})


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    """Hold a lock on an absolute path. Its file, and any folder made only for it, go afterwards."""
    parents = output.parents
    new_folders = list(takewhile(lambda folder: not folder.exists(), parents))
    if not ((home := parents[len(new_folders)]).is_dir() and os.access(home, os.W_OK)):
        raise InputError(f"{home} is not a folder that you can write to: choose another output.")
    parents[0].mkdir(parents=True, exist_ok=True)
    path = parents[0] / f".{output.name}.lock"
    unfinished = f".{glob.escape(output.name)}.{'?' * 8}.partial"  # As `atomic_write` names it.
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another command is writing {output}: choose another output, or wait for it."
        ) from error
    try:
        with held:
            try:
                for left_by_a_kill in parents[0].glob(unfinished):
                    left_by_a_kill.unlink()
                yield
            finally:
                with suppress(OSError):  # On Windows, only the lock's release removes it.
                    path.unlink()
    finally:
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()
