"""The commands. This is the only code that knows Hydra or parses arguments.

Heavy libraries are imported where they are first needed, so that help and mistakes come quickly.
"""

import os
import re
import sys
from collections.abc import Sequence

from rnnp.errors import InputError, describe
from rnnp.util.process import collect_garbage_rarely, exit_on_sigterm


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `rnnp` command. Bad input ends it with a one-line message."""
    arguments = _completing(sys.argv[1:] if arguments is None else arguments)
    collect_garbage_rarely()
    exit_on_sigterm()
    try:
        if arguments and arguments[0] in ("train", "test"):
            from rnnp.cli.command import run

            run(arguments[0], arguments[1:])
        else:
            from rnnp.cli.app import app

            app(list(arguments), prog_name="rnnp")
    except (InputError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _completing(arguments: Sequence[str]) -> Sequence[str]:
    """Adapt a shell's request for tab completion to Hydra, and pass other arguments through.

    The shell runs `rnnp -sc query=bash`, with the typed line in COMP_LINE. Hydra wants that line
    with no subcommand, and with no `+` on the settings before the last.
    """
    if "-sc" not in arguments[:2]:
        return arguments
    line = re.sub(r" \+(?=\w\S* )", " ", os.environ.get("COMP_LINE", ""))
    if arguments[0] == "-sc":
        typed = re.match(r"(\S+) +(train|test)( .*)", line)
        if line and not typed:
            sys.exit(0)
        arguments = [typed[2] if typed else "test", *arguments]
        line = typed[1] + typed[3] if typed else line
    os.environ["COMP_LINE"] = line
    return arguments
