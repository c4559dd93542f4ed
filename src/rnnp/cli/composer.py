"""Composing configs with Hydra. A setting that it rejects or would ignore gets a one-line error."""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import env_override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rnnp.cli.command_line import CONF, OUTPUT_PATHS, Arguments, UserFolders, escape
from rnnp.errors import InputError, require_choice
from rnnp.jobs import keys
from rnnp.jobs.grid import MOST_JOBS, Axes, Overrides, bare, name_key, spelled
from rnnp.jobs.plan import SINGLE, Draft
from rnnp.util.console import silenced

UNREAD = "~hydra/help", "~hydra/hydra_help"  # These load slowly, and only --help needs them.
JOB_FAILED = "Error executing job with overrides"  # Our own message replaces this one of Hydra's.


class ConfigFiles:
    """Reads the built-in YAML files and the user's. It caches each answer, since Hydra is slow."""

    def __init__(self, name: str, *search_path: str) -> None:
        with hydra.initialize_config_module(CONF, version_base="1.3"):
            self._loader = GlobalHydra.instance().config_loader()
        self.name, self._searched = name, [*search_path]

    @lru_cache(256)  # noqa: B019
    def load(self, *words: str, name: str | None = None) -> DictConfig:
        """Compose the primary config, or the one called `name`. Copy it before changing it."""
        with one_line(ValueError, OSError):  # A file may not be text, or not be a mapping.
            words = *UNREAD, *self._searched, *words
            return self._loader.load_configuration(name or self.name, [*words], RunMode.RUN)

    @lru_cache(256)  # noqa: B019
    def values(self, *words: str, name: str | None = None) -> dict[str, Any]:
        return plain(self.load(*words, name=name))

    @lru_cache(256)  # noqa: B019
    def options(self, group: str) -> list[str]:
        """List the files in a group. If `group` is empty, list the groups."""
        kind = ObjectType.CONFIG if group else ObjectType.GROUP
        with one_line(ValueError, OSError):
            return self._loader.get_group_options(group, kind, self.name, self._searched)

    def file(self, group: str, choice: str) -> dict[str, Any]:
        """Return the settings in one file, such as `data/glyphs.yaml`, and the part's name."""
        require_choice(group, choice, self.options(group))
        return self.values(name=f"{group}/{choice}").get(group, {}) | {name_key(group): choice}

    @lru_cache(256)  # noqa: B019
    def parse(self, key: str, value: str) -> Any:
        try:
            return OverridesParser.create(self._loader).parse_overrides(spelled({key: value}))[0]
        except HydraException as error:
            raise InputError(
                f"Cannot read the value of {key}={value}: list values as a,b,c with no spaces, "
                f"or quote text as \"{key}='text'\"."
            ) from error


_built_in_files = cache(ConfigFiles)  # These don't change, so a process's commands share them.


class Composer:
    """Composes the configs of one command's jobs."""

    def __init__(self, command: str, arguments: Arguments) -> None:
        UserFolders.use(arguments)
        self.command, self.hydra = command, arguments.hydra
        searched = [word for word in spelled(self.hydra) if "hydra.searchpath=" in word]
        has_own = searched or arguments.config_path or arguments.config_dir
        self.files = (ConfigFiles if has_own else _built_in_files)(arguments.config_name, *searched)
        self._unswept = {
            key: value
            for key, value in arguments.task.items()
            if self._is_group(key) and not self.files.parse(key, value).is_sweep_override()
        }
        self.shared = self.compose(self._unswept)  # All jobs share this, such as the sweeper.
        self.is_search = self.shared.hydra.runtime.choices["hydra/sweeper"] != "basic"
        self.is_multirun = arguments.multirun or self.shared.hydra.mode == RunMode.MULTIRUN

    def main(self, task: Callable[[DictConfig], Any], overrides: Overrides, *flags: str) -> None:
        """Hand over to `@hydra.main`, with a command line that it accepts."""
        words = *self._words(self.hydra | overrides), *(flags or UNREAD)
        typed, sys.argv = sys.argv, [sys.argv[0], *words]
        try:
            with env_override({"HYDRA_FULL_ERROR": "1"}), one_line(), silenced(JOB_FAILED):
                hydra.main(f"pkg://{CONF}", self.files.name, "1.3")(task)()
        finally:
            sys.argv = typed

    def axes(self, overrides: Overrides) -> Axes:
        """List each key's values. For a search, list just one, to make a job to check first."""
        axes = {}
        for key, value in overrides.items():
            parsed, values = self.files.parse(key, value), iter([value])
            if parsed.is_interval_sweep():
                if not self.is_search:
                    raise InputError(f"{key}={value} needs a search: add hydra/sweeper=optuna.")
                low, high = parsed.value().start, parsed.value().end
                values = iter([str(type(low)((low + high) / 2))])
            elif parsed.is_sweep_override():
                # Hydra lists the whole of a range to shuffle it, so check its length first.
                is_shuffled = parsed.is_range_sweep() and (sweep := parsed.value()).shuffle
                if is_shuffled and (sweep.stop - sweep.start) / (sweep.step or 1) > MOST_JOBS:
                    raise InputError(f"The sweep has over {MOST_JOBS:,} jobs: split it.")
                values = parsed.sweep_string_iterator()
            axes[key] = list(itertools.islice(values, 1 if self.is_search else MOST_JOBS + 1))
        return axes

    def compose(self, overrides: Overrides) -> DictConfig:
        """Return a job's whole config, with its `hydra` node.

        Hydra composes each choice of files once. Plain values are then set on a copy of that.
        """
        chosen = self._unswept | {k: v for k, v in overrides.items() if self._is_group(k)}
        values: dict[str, Any] = {"hydra.runtime.cwd": escape(str(Path.cwd()))}
        for key, text in (chosen | self.hydra | overrides).items():
            if (parsed := self.files.parse(key, text)).is_sweep_override():
                raise InputError(f"{key} can't be swept here: give it one value.")
            value, group = parsed.value(), bare(key).partition(".")[0]
            if key in chosen:
                for choice in value if isinstance(value, list) else [value] if text else []:
                    require_choice(bare(key), choice, self.files.options(parsed.key_or_group))
            elif key not in self.hydra:
                own = self._unswept | {k: v for k, v in chosen.items() if bare(k) == group}
                keys.check_override(key, value, self.files.values(*self._words(own)))
            if key in OUTPUT_PATHS or not (key in chosen | self.hydra or parsed.is_delete()):
                values[key] = value
        others = {k: text for k, text in (self.hydra | overrides).items() if k not in values}
        config = copy.deepcopy(self.files.load(*self._words(others)))
        with one_line():
            for key, value in values.items():
                OmegaConf.update(config, bare(key), value, force_add=True)
            return record_overrides(config, spelled(overrides))

    def draft(self, overrides: Overrides, folder: Path, number: int | None = None) -> Draft:
        """Compose a job of the run in `folder`. In a sweep, it has a `number`."""
        config = self.compose(overrides)
        node = config.hydra
        node.run.dir = node.sweep.dir = escape(str(folder))
        node.job.num = node.job.id = number or 0
        with self.resolving(config):
            key = SINGLE if number is None else str(node.sweep.subdir)
            HydraConfig.get().runtime.output_dir = escape(str(folder / key))
            values = plain(config, resolve=True)
        built_in = self.files.values(name=self.command)
        preset = keys.check_config(plain(config), built_in, self.files.options(""), overrides)
        return Draft(key, overrides, values, dict(node.runtime.choices), preset)

    @contextmanager
    def resolving(self, config: DictConfig) -> Iterator[None]:
        """Let `${hydra:...}` read from `config`, and `${now:...}` be the same in all jobs."""
        HydraConfig.instance().set_config(config)
        OmegaConf.set_readonly(cast(DictConfig, HydraConfig.get()), False)
        OmegaConf.copy_cache(self.shared, config)
        with one_line():
            yield
        OmegaConf.copy_cache(config, self.shared)

    def _words(self, overrides: Overrides) -> list[str]:
        """Return the overrides as words for Hydra, with a `+` just where it wants one."""

        def prefixed(key: str) -> str:
            if self._is_group(key) and not key.startswith("~"):
                is_listed = bare(key) in self.files.load().hydra.runtime.choices
                return bare(key) if is_listed else f"+{bare(key)}"
            return f"++{key}" if key.startswith(keys.MAY_BE_NEW) else key

        placed = (pair for item in overrides.items() for pair in self._placed(*item).items())
        return spelled({prefixed(key): value for key, value in placed})

    def _placed(self, key: str, text: str) -> Overrides:
        """In `metrics=[a,b]`, put each file that holds a single metric under that file's name."""
        names = bare(key) == "metrics" and self.files.parse(key, text).value()
        if not isinstance(names, list):
            return {key: text}
        single = [name for name in names if "_target_" in self.files.file("metrics", name)]
        others = ",".join(name for name in names if name not in single)
        return {key: f"[{others}]"} | {f"metrics@metrics.{name}": name for name in single}

    def _is_group(self, key: str) -> bool:
        name = bare(key).replace("@", "/").partition("/")[0]
        return name != "hydra" and name in self.files.options("")


def record_overrides(config: DictConfig, words: list[str]) -> DictConfig:
    """Note the job's overrides in its `hydra` node, as if Hydra had composed it from them."""
    style = config.hydra.job.config.override_dirname
    kept = sorted(word for word in words if bare(word).partition("=")[0] not in style.exclude_keys)
    config.hydra.job.override_dirname = style.item_sep.join(kept).replace("=", style.kv_sep)
    config.hydra.overrides.task = words
    return config


def plain(config: DictConfig, resolve: bool = False) -> dict[str, Any]:
    """Return the config as plain values, without the `hydra` node."""
    return {
        str(key): OmegaConf.to_container(value, resolve=resolve, throw_on_missing=resolve)
        if OmegaConf.is_config(value)
        else value
        for key, value in config.items_ex(resolve)
        if key != "hydra"
    }


@contextmanager
def one_line(*also: type[Exception]) -> Iterator[None]:
    """Turn the errors of composing a config, and those in `also`, into one-line messages."""
    kinds: tuple[type[Exception], ...] = HydraException, OmegaConfBaseException, YAMLError, *also
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        cause = (str(error) or str(error.__cause__)).split("\n\n")[0]
        raise InputError(f"Cannot compose the config: {' '.join(cause.split())}") from error
