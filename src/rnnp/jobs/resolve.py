"""Turning composed configs into a plan: completing each job's config, and checking it.

A part, such as a backbone or a data set, is known by the name of its YAML file. A checkpoint stores
that name with the part's settings, which is how the part is found again.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rnnp.errors import InputError
from rnnp.jobs import Config, parts
from rnnp.jobs.checkpoints import Checkpoints, Metadata
from rnnp.jobs.grid import PATHS, Axes, Groups, name_key, spelled
from rnnp.jobs.plan import Draft, Plan, is_inside
from rnnp.jobs.settings import check_settings
from rnnp.nets.network import BACKBONES
from rnnp.pretrained import BUNDLED
from rnnp.results import SIZES
from rnnp.util.arguments import takes
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import ELIDED

PARTS = ("model", "backbone", "data", "corruption", "tester")
PUBLISHED = (BACKBONES["timm"], BACKBONES["siglip2"])  # These know their own image size.

T = TypeVar("T")


class Resolver:
    """Makes a plan, by a subclass's `resolve`. `typed` holds the settings on the command line."""

    command: str

    def __init__(self, groups: Groups, typed: Axes) -> None:
        self.groups, self.typed = groups, typed
        self.checkpoints = Checkpoints(groups)
        self._answers: dict[str, Any] = {}

    def resolve(self, job: Draft) -> bool:
        """Complete the job's config in place and check it. Return False to leave the job out."""
        raise NotImplementedError

    def plan(self, folder: Path, drafts: Sequence[Draft]) -> Plan:
        """Complete and check every job. Jobs whose configs come out the same count once."""
        distinct: dict[str, Draft] = {}
        for job in filter(self._complete, drafts):
            job.config["wandb"]["group"] = str(job.config["wandb"]["group"] or folder.name)
            distinct.setdefault(fingerprint(job.config), job)
        jobs = {job.key: job.config for job in distinct.values()}
        if not jobs:
            raise InputError("These settings leave no job to run: choose another tester.")
        if len(jobs) < len(distinct) or not all(map(is_inside, jobs)):
            raise InputError("hydra.sweep.subdir must give each job a name of its own, with no /.")
        overrides = {job.key: spelled(job.overrides) for job in distinct.values()}
        return Plan(self.command, folder, self.typed, jobs, overrides)

    def _complete(self, job: Draft) -> bool:
        config = job.config
        del config["grids"]
        config["experiment"] = job.choices.get("experiment")
        try:
            for group in PARTS:
                self._name_part(job, group)
            check_settings(self.command, config)
            spec = parts.build_spec(config)  # This turns `shots=5-5` into 5, so equal jobs match.
            config |= {size: getattr(spec, size) for size in SIZES} | {"noise": float(spec.noise)}
            check_trainer(config)
            make_paths_absolute(config)
            is_kept = self.resolve(job)
        except KeyError as error:
            if deleted := [key for key in job.overrides if key.startswith("~")]:
                raise InputError(f"The job needs {error}: remove {' '.join(deleted)}.") from error
            raise
        for key, reason in parts.build_source(config["data"]).ignored_settings().items():
            if f"data.{key}" in job.given:
                raise InputError(f"data.{key} has no effect, so leave it out: {reason}.")
        return is_kept

    def _name_part(self, job: Draft, group: str) -> None:
        """Name a part after its YAML file, unless that only changes a known part's settings."""
        node, choice, key = job.config.get(group, {}), job.choices.get(group), name_key(group)
        if choice and group == "tester":  # A tester's name only labels its results.
            node[key] = node.get(key) or choice
        elif choice and (name := node.get(key)) != choice:
            known = name in self.groups.options(group) and self.groups.file(group, name)
            if not known or known.get(parts.TARGET) != node.get(parts.TARGET):
                node[key] = choice

    def named(self, job: Draft, group: str) -> Config:
        """Return those of a part's settings that the user gave, or that an experiment changed."""
        choice = job.config[group].get(name_key(group))
        defaults = self.groups.file(group, choice) if choice else {}
        given = {f"{group}.{name_key(group)}", *job.given}
        return {
            key: value
            for key, value in job.config[group].items()
            if value != defaults.get(key) or (value is not None and f"{group}.{key}" in given)
        }

    def filled(self, group: str, stored: Metadata, named: Config) -> Config:
        """Return a part's settings: the `named` ones, else the checkpoint's, else its file's."""
        choice = named.get(name_key(group)) or stored.get(name_key(group))
        if choice is None:
            raise InputError(f"{group}.{min(named)} needs a {group}: add {group}=NAME.")
        if choice not in self.groups.options(group):
            raise InputError(
                f"The checkpoint was trained with {group}={choice}, which is not built in: "
                f"add --config-dir with the folder that holds {group}/{choice}.yaml."
            )
        node = self.groups.file(group, choice)
        if stored.get(name_key(group)) == choice:
            node = merged(node, stored)
        target = parts.import_target(group, node | named)
        ours = {"weights", *(parts.PREPROCESSING if group == "backbone" else ())}
        for key in named.keys() - node.keys() - ours:
            if not takes(target, key):
                raise InputError(f"{group}={choice} has no setting {group}.{key}: leave it out.")
        return node | named

    def backbone(
        self, data: Config, metadata: Metadata, named: Config, keep_size: bool = True
    ) -> Config:
        """Return the backbone's settings, completed from a checkpoint's and from the data's."""
        stored = metadata["backbone"] and metadata["backbone"] | {"weights": None}
        backbone, source = self.filled("backbone", stored, named), parts.build_source(data)
        if parts.import_target("backbone", backbone) not in PUBLISHED:
            if "image_size" not in backbone:
                raise InputError(
                    f"The YAML file of backbone={backbone['family']} has no image_size: add one, "
                    "or `image_size: null` for the data's own."
                )
            if not keep_size and "image_size" not in named:
                file = self.groups.file("backbone", backbone["family"])
                backbone["image_size"] = file.get("image_size")
            if backbone["image_size"] is None:
                backbone["image_size"] = source.image_size
        if backbone.get("channels", "rgb") is None:
            is_feats_file = stored and metadata["data"] is None
            backbone["channels"] = source.feat_channels if is_feats_file else "rgb"
        if backbone.setdefault("weights", None) and "pretrained" in backbone:
            backbone["pretrained"] = False
        self.once(_check_backbone, backbone)
        return backbone

    def once(self, function: Callable[..., T], *settings: Any) -> T:
        """Call a slow function of some settings, unless an earlier job had the same ones."""
        if (key := repr((function.__name__, settings))) not in self._answers:
            self._answers[key] = function(*settings)
        return self._answers[key]


def _check_backbone(backbone: Config) -> None:
    parts.build_backbone(backbone, weights=bool(backbone["weights"]))


def check_trainer(config: Config) -> None:
    """Try building the job's Trainer, if it has settings that `check_settings` doesn't know."""
    unusual = config["trainer"].keys() - {"accelerator", "devices", "precision", "max_epochs"}
    if unusual or config.get("callbacks") or config.get("logger"):
        from rnnp.jobs.trainer import try_trainer  # This imports Lightning, which is slow.

        try_trainer(config)


def make_paths_absolute(config: Config) -> None:
    for group, key in (path.split(".") for path in PATHS):
        if key in (node := config.get(group) or {}):
            node[key] = absolute(node[key])


def absolute(setting: Any) -> Any:
    """Make a path absolute, or each path of a list, so that a run resumes from any folder."""
    if isinstance(setting, list):
        return [*map(absolute, setting)]
    if setting in (None, BUNDLED) or isinstance(setting, dict):
        return setting
    return str(Path(str(setting)).expanduser().absolute())


def merged(file: Any, stored: Any) -> Any:
    """Lay a checkpoint's settings over a YAML file's, except for paths that were shortened."""
    if not (isinstance(file, dict) and isinstance(stored, Mapping)):
        return stored
    known = {key: value for key, value in stored.items() if not str(value).startswith(ELIDED)}
    return file | {key: merged(file.get(key), value) for key, value in known.items()}
