"""Recording which code made a result."""

import inspect
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from rnnp.episode import Tester
from rnnp.testers import RNNP
from rnnp.util.fingerprint import fingerprint, source_of


def code_record(tester: Tester) -> dict[str, Any]:
    """Return rnnp's commit. For a user's own tester, add its commit and a hash of its source."""
    parts = [tester.hybrids, tester.assignment] if isinstance(tester, RNNP) else []
    kinds = (kind for part in (tester, *parts) for kind in type(part).__mro__)
    own = [k for k in kinds if k.__module__.partition(".")[0] not in ("rnnp", "torch", "builtins")]
    return _commit(Tester) | {"tester": _of_own(*own) if own else None}


@cache  # Editing a file during a sweep doesn't change the code that was imported.
def _of_own(*kinds: type) -> dict[str, Any]:
    return {"source": fingerprint(*map(source_of, kinds))} | _commit(kinds[0])


@cache
def _commit(kind: type) -> dict[str, Any]:
    """Return the commit of a class's file and whether its repository has changes, if git knows."""

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(path.parent), *words]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode().strip()

    with suppress(OSError, TypeError, subprocess.CalledProcessError):
        path = Path(inspect.getfile(kind)).resolve()
        # Fail unless git tracks the file: an installed copy may lie inside an unrelated repository.
        git("ls-files", "--error-unmatch", path.name)
        changes = git("status", "--porcelain", "--untracked-files=no")
        return {"commit": git("rev-parse", "HEAD"), "has_changes": bool(changes)}
    return {"commit": None, "has_changes": None}
