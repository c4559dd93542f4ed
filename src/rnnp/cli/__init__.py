"""The commands. This is the only code that knows Hydra or parses arguments.

Heavy libraries are imported where they are first needed, so that help and mistakes come quickly.
"""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rnnp.errors import InputError, describe
from rnnp.process import exit_on_sigterm

HYDRA_COMMANDS = ("train", "test")


def main(arguments: Sequence[str] | None = None) -> None:
    """The `rnnp` command."""
    arguments = sys.argv[1:] if arguments is None else arguments
    gc.set_threshold(100_000)  # Or it scans PyTorch's million objects again and again.
    with _one_line_errors():
        if arguments and arguments[0] in HYDRA_COMMANDS:
            from rnnp.cli.command import run

            run(arguments[0], arguments[1:])
        else:
            from rnnp.cli.app import app

            app(list(arguments), prog_name="rnnp")


def train() -> None:
    main(["train", *sys.argv[1:]])


def test() -> None:
    main(["test", *sys.argv[1:]])


@contextmanager
def _one_line_errors() -> Iterator[None]:
    exit_on_sigterm()
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
