"""Reading the command line of `train` and `test`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from rnnp.errors import InputError

INPUT_PATHS = frozenset({"checkpoint", "init", "resume", "data.path", "tester.weights"})
OUTPUT_PATHS = frozenset({"hydra.run.dir", "hydra.sweep.dir"})

Axes = dict[str, list[str]]
"""Each key's values, in Hydra's override syntax. More than one value is a sweep."""

EXAMPLES = {
    "train": """\
  rnnp train model=feat
  rnnp train experiment=bundled_pretrain data.path=mini-imagenet/
  rnnp train resume=outputs/train/2026-01-31_09-00-00""",
    "test": """\
  rnnp test +tester=rnnp noise=0.2
  rnnp test tester=nnp,rnnp noise=0,0.2,0.4 -m
  rnnp test experiment=table1 -m""",
}


@dataclass(frozen=True)
class Arguments:
    overrides: list[str]
    multirun: bool
    config_dir: Path | None
    cfg: bool


def parse_arguments(command: str, arguments: Sequence[str], choices: str) -> Arguments:
    parser = argparse.ArgumentParser(
        prog=f"rnnp {command}",
        epilog=f"choices:\n{choices}\n\nexamples:\n{EXAMPLES[command]}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="--cfg lists the keys")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep each key=a,b,c")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder with your own configs")
    parser.add_argument("-c", "--cfg", action="store_true", help="print the config, and stop")
    parsed = parser.parse_intermixed_args(arguments)
    if parsed.cfg and "job" in parsed.overrides:  # Hydra spells it `--cfg job`.
        parsed.overrides.remove("job")
    return Arguments(**vars(parsed))


def parse_axes(overrides: Sequence[str], loader: ConfigLoader) -> Axes:
    """A leading `+` is dropped, except on Hydra's own keys: no other key can be made up."""
    axes: Axes = {}
    for override in overrides:
        typed_key, equals, value = override.partition("=")
        key = typed_key if is_hydra_key(typed_key) else typed_key.lstrip("+")
        if not (key and equals and value):
            raise InputError(f"'{override}' is not a setting: write key=value, as in noise=0.2.")
        if key in axes:
            raise InputError(f"{key} is given twice: to try both, write {key}=a,b and add -m.")
        if key in ("model.name", "data.name", "backbone.family"):
            raise InputError(
                f"{key} follows from the choice of file: write {key.split('.')[0]}=..."
            )
        axes[key] = _values(key, value, loader)
    return axes


def is_hydra_key(key: str) -> bool:
    return key.lstrip("+").startswith(("hydra.", "hydra/"))


def _values(key: str, value: str, loader: ConfigLoader) -> list[str]:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if key in OUTPUT_PATHS and not is_quoted:
        return [_quote(value)]
    if key in INPUT_PATHS and value != "null":
        if _exists(value):
            return [_quote(escape(value))]
        if not is_quoted:
            return [_quote(escape(path)) for path in _split_paths(value)]
    try:
        override = OverridesParser.create(loader).parse_override(f"key={value}")
        if key in _GROUPS and value.startswith("glob("):
            override.key_or_group = key
        if override.is_sweep_override():
            return list(override.sweep_string_iterator())
    except HydraException as error:
        raise InputError(
            f"Cannot read the value of {key}={value}: list values as a,b,c with no spaces, "
            f"or quote text as \"{key}='text'\"."
        ) from error
    return [value]


_GROUPS = ("model", "backbone", "data", "tester")


def _split_paths(value: str) -> list[str]:
    """Split at commas, except those inside a path that exists."""
    parts, paths = value.split(","), []
    while parts:
        lengths = range(len(parts), 0, -1)
        length = next((n for n in lengths if _exists(",".join(parts[:n]))), 1)
        paths.append(",".join(parts[:length]))
        del parts[:length]
    return paths


def _exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # Too long to be one path, or no such user.
        return False


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def escape(text: str) -> str:
    """Keep OmegaConf from reading `${` as an interpolation."""
    return text.replace("${", r"\${")
