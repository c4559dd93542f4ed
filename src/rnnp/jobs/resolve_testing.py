"""Completing and checking the config of a test job, before Lightning is imported."""

from collections.abc import Sequence
from pathlib import Path

from rnnp import pretrained
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.episode import Tester
from rnnp.errors import InputError, require_flag
from rnnp.jobs import Config, parts
from rnnp.jobs.checkpoints import NO_CHECKPOINT, Metadata
from rnnp.jobs.plan import Draft, Plan, weights_path
from rnnp.jobs.resolve import Resolver, make_paths_absolute, merged
from rnnp.nets.checkpoint import Role, read_checkpoint
from rnnp.nets.network import backbone_fingerprint
from rnnp.testers import DISPLAY_NAMES
from rnnp.util.arguments import takes
from rnnp.util.console import say_once

DEFAULT_DATA = {"name": "mini_imagenet"}  # This serves if the weights don't name their data.


class TestingResolver(Resolver):
    """Finds a test's checkpoint, and takes from it the model, backbone and data left unnamed."""

    command = "test"

    def plan(self, folder: Path, drafts: Sequence[Draft]) -> Plan:
        self._compares_testers = len({job.choices.get("tester") for job in drafts}) > 1
        plan = super().plan(folder, drafts)
        with_file = [job for job in plan.jobs.values() if job["data"].get("val_path")]
        if with_file and all(job["normalize"] != "best" for job in with_file):
            raise InputError("data.val_path has no effect on a test without normalize=best.")
        for data in {repr(job["data"]): job["data"] for job in with_file}.values():
            if isinstance(source := parts.build_source(data), FeatureFile):
                source.validation()
        return plan

    def resolve(self, job: Draft) -> bool:
        config = job.config
        if "init" in config or "validation" in config or "max_epochs" in config["trainer"]:
            raise InputError("These settings are for training: use them with train.py.")
        if unused := [key for key in job.given if key.startswith("model.")]:
            raise InputError(f"{unused[0]} has no effect on a test: set it when training.")
        if trial := config["trainer"].get("fast_dev_run"):
            config["episodes"] = int(trial)
        metadata = self._resolve_network(job)
        self._inherit_tester_settings(job)
        if shown := DISPLAY_NAMES.get(config["tester"]["name"]):
            config["tester"].setdefault("display_name", shown)
        if _needs_its_source(config, metadata):
            self.once(_check_source, config["data"])
        if config.get("metrics"):
            from rnnp.jobs.metrics import check_metrics  # This imports the slow torchmetrics.

            check_metrics(job)
        return self._check_tester(job, metadata["adapts"])

    def _resolve_network(self, job: Draft) -> Metadata:
        """Settle the checkpoint, model, backbone and data. Return the checkpoint's metadata."""
        config, model = job.config, job.config["model"].get("name")
        is_plain = model in (None, *pretrained.MODELS)  # Importing a model would load Lightning.
        kind = None if is_plain else parts.import_target("model", config["model"])
        if getattr(kind, "role", None) is Role.TESTER:
            raise InputError(f"model={model} trains a tester: test that with tester=NAME.")
        backbone, data = self.named(job, "backbone"), self.named(job, "data")
        named = {"model": {"name": model}, "backbone": backbone, "data": data}
        setting = str(config["checkpoint"] or "auto")
        is_file = "name" in data and parts.is_feature_file(config["data"])
        is_whole = parts.has_own_weights(config["backbone"]) or "backbone.pretrained" in job.given

        config["checkpoint"], metadata = None, NO_CHECKPOINT
        if setting != "auto" or not (is_file or (is_whole and not model)):
            config["checkpoint"], metadata = self.checkpoints.resolve(setting, named)
        elif is_file and (model or backbone):
            raise InputError(
                "data=features has no model or backbone: leave them out, or name the checkpoint "
                "that made the features."
            )
        config["model"] = metadata["model"] and {"name": metadata["model"]["name"]}
        stored = {k: v for k, v in (metadata["data"] or DEFAULT_DATA).items() if k != "download"}
        config["data"], config["backbone"] = self.filled("data", stored, data), None
        make_paths_absolute(config)
        if metadata["backbone"] or backbone:
            config["backbone"] = self.backbone(config["data"], metadata, backbone)
        if setting == "auto" and config["checkpoint"]:
            self.checkpoints.require_comparable(config, named)
        return metadata

    def _inherit_tester_settings(self, job: Draft) -> None:
        """Give a tester the settings that its weights were trained with, except those given."""
        tester = job.config["tester"]
        weights, kind = tester.get("weights"), parts.import_target("tester", tester, Tester)
        # A constructor that takes `weights` reads the file for itself.
        if weights not in (None, pretrained.BUNDLED) and not takes(kind, "weights"):
            trained = self.checkpoints.metadata(Path(weights)).get("tester", {})
            for key in tester.keys() & trained.keys() - {"name", "display_name", "weights"}:
                if not any(f"{given}.".startswith(f"tester.{key}.") for given in job.given):
                    tester |= merged(tester, {key: trained[key]})

    def _resolve_normalization(self, config: Config, adapts: bool, needs_pixels: bool) -> None:
        """Settle `normalize` as true, false, or `best`, which the job decides when it runs."""
        if config["normalize"] == "auto":
            keeps_papers_protocol = config["checkpoint"] == pretrained.BUNDLED
            is_chosen = self._compares_testers and not keeps_papers_protocol
            config["normalize"] = "best" if is_chosen else False
        if config["normalize"] is True and adapts:
            raise InputError(
                "normalize=true doesn't suit FEAT, whose adapter expects raw features: "
                "use model=protonet, or leave normalize out."
            )
        if config["normalize"] is True and needs_pixels:
            name = config["tester"]["name"]
            raise InputError(f"tester={name} makes its own features: leave normalize out.")
        if adapts or needs_pixels:
            config["normalize"] = False

    def _check_tester(self, job: Draft, adapts: bool) -> bool:
        """Check the tester. Return False if an experiment listed it for the wrong backbone."""
        config, node = job.config, job.config["tester"]
        name, kind = node["name"], parts.import_target("tester", node, Tester)
        lacks_width = takes(kind, "dim") and not node.keys() & {"dim", "weights"}
        if lacks_width or node.get("weights", True) is None:
            raise InputError(
                f"tester={name} needs its trained weights: set tester.weights to its run, "
                f"which `train.py model=tester tester={name}` makes."
            )
        tester = parts.build_tester(node)
        if "evidence" in node:
            require_flag("tester.evidence", node["evidence"])
        if tester.backbone_fingerprint:
            backbone = self.once(_backbone_fingerprint, config["backbone"], weights_path(config))
            is_listed = "tester" in job.overrides and "tester" not in self.typed
            is_optional = is_listed and node.get("weights") == pretrained.BUNDLED
            if is_optional and backbone != tester.backbone_fingerprint:
                say_once(f"tester={name} is left out, since its weights fit another backbone.")
                return False
            tester.check_backbone(backbone)
        parts.build_spec(config).check_tester(tester)
        if tester.needs_pixels and not parts.build_source(config["data"]).has_images:
            raise InputError(
                f"tester={name} needs the images, and only features are here: "
                "give a data set of images, as in data=mini_imagenet data.path=FOLDER."
            )
        self._resolve_normalization(config, adapts, tester.needs_pixels)
        return True


def _backbone_fingerprint(settings: Config | None, checkpoint: Path | None) -> str | None:
    if not settings:
        return None
    backbone = parts.build_backbone(settings, weights=not checkpoint)
    if checkpoint:
        read_checkpoint(checkpoint).network(backbone)
    return backbone_fingerprint(backbone)


def _needs_its_source(config: Config, metadata: Metadata) -> bool:
    """Tell whether the job reads its data set, and not only the bundled features of it."""
    source = parts.build_source(config["data"])
    needs_given_labels = parts.build_spec(config).noise_model().reads_given_labels
    if needs_given_labels and not isinstance(source, FeatureFile):
        raise InputError(
            "This corruption needs real noisy labels: use data=features with a file that has a "
            "`given_labels` array."
        )
    has_bundled_features = (
        config["checkpoint"] == pretrained.BUNDLED
        and config["data"]["name"] == metadata["data"]["name"]
        and config["backbone"].items() >= metadata["backbone"].items()
    )
    return source.has_images or not has_bundled_features


def _check_source(data: Config) -> None:
    parts.build_source(data).check()
