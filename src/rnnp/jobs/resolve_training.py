"""Completing and checking the config of a training job."""

from pathlib import Path

from rnnp.data.migration import recorded_classes
from rnnp.errors import InputError
from rnnp.jobs import parts
from rnnp.jobs.checkpoints import NO_CHECKPOINT, Metadata
from rnnp.jobs.plan import Draft
from rnnp.jobs.resolve import Resolver, absolute
from rnnp.jobs.training import build_data, build_learner
from rnnp.models.learner import Learner
from rnnp.nets.checkpoint import Role
from rnnp.pretrained import BUNDLED


class TrainingResolver(Resolver):
    """Gives a model the backbone and the tester that its class asks for, and refuses the rest."""

    command = "train"

    def resolve(self, job: Draft) -> bool:
        config = job.config
        if config["init"] in ("required", "auto"):
            raise InputError("This needs a run to start from: add init=FOLDER, or a checkpoint.")
        model = parts.import_target("model", config["model"], Learner)
        for key in config["model"].keys() & model.path_settings:
            config["model"][key] = absolute(config["model"][key])
        for key in "metrics", "tester.evidence":
            _refuse_ignored(job, key, "give it to test.py")
        if not model.meta_trains:
            _refuse_ignored(job, "tester", "to train a tester, add model=tester")
        elif not config.get("tester"):
            raise InputError(f"model={config['model']['name']} trains a tester: add tester=NAME.")
        elif config["tester"].get("weights") and "tester.weights" not in job.given:
            config["tester"]["weights"] = None

        if model.role is Role.TESTER and not model.meta_trains:
            for key in "backbone", "init":
                _refuse_ignored(job, key, "leave it out")
            config["backbone"] = None
        elif model.meta_trains and parts.is_feature_file(config["data"]) and not config["init"]:
            _refuse_ignored(job, "backbone", "data=features needs none, so leave it out")
            config["backbone"] = None
        else:
            self._resolve_backbone(job, is_frozen=model.meta_trains)

        data = build_data(config)
        learner = build_learner(config, data, to_check=True)
        learner.check(data)
        data.source.check()
        for key, remedy in learner.ignored_settings(data).items():
            _refuse_ignored(job, key, remedy)
        return True

    def _resolve_backbone(self, job: Draft, is_frozen: bool) -> None:
        """Settle the backbone that the training starts from."""
        config, named, metadata = job.config, self.named(job, "backbone"), NO_CHECKPOINT
        if config["init"] is not None:
            if "backbone" not in job.given and config["experiment"] is None:
                del named["family"]  # The user named no backbone, so take the checkpoint's.
            model = "protonet" if config["init"] == BUNDLED else None
            wanted = {"model": {"name": model}, "backbone": named, "data": {}}
            config["init"], metadata = self.checkpoints.resolve(str(config["init"]), wanted)
        elif is_frozen and not parts.has_own_weights(config["backbone"]):
            raise InputError(
                "A tester trains on a trained backbone's features: add init=bundled, init=RUN, "
                "backbone=timm or backbone.weights=FILE, or use data=features."
            )
        if same_data := (metadata["data"] or {}).get("name") == config["data"]["name"]:
            self._inherit_split(job, metadata)
        # On other data, the image size is that data's, unless the backbone is frozen.
        config["backbone"] = self.backbone(config["data"], metadata, named, same_data or is_frozen)

    def _inherit_split(self, job: Draft, metadata: Metadata) -> None:
        """Split the data as `init` did, or its training classes would be among the test classes."""
        data, stored = job.config["data"], metadata["data"]
        has_its_name = Path(data.get("path") or "").name == Path(stored.get("path") or "").name
        moved = stored | {"path": data.get("path")}
        if has_its_name or recorded_classes(metadata, data).are_training_split_of(moved):
            unnamed = stored.keys() - self.named(job, "data").keys()
            data |= {
                key: stored[key] for key in unnamed & {*parts.source_class(data).split_settings}
            }


def _refuse_ignored(job: Draft, key: str, remedy: str) -> None:
    """Refuse `key`, and any key under it, if the user gave it."""
    model = job.config["model"]["name"]
    for given in *job.given, *filter(job.config.get, ("init", "tester")):
        if key in (given, given.partition(".")[0]):
            raise InputError(f"{given} has no effect on model={model}: {remedy}.")
