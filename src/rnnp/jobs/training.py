"""One training job, from its config to `best.ckpt`."""

from datetime import UTC, datetime
from pathlib import Path

import torch
from pytorch_lightning.loggers import WandbLogger

from rnnp.engine import Config
from rnnp.engine.checkpointing import KeepBestAndLast
from rnnp.engine.tracking import tracked
from rnnp.engine.trainer import build_trainer
from rnnp.files import write_json
from rnnp.models.feat import Feat
from rnnp.models.learner import Learner
from rnnp.models.pretrain import Pretrain
from rnnp.models.protonet import ProtoNet
from rnnp.models.sieve import SieveLearner
from rnnp.models.tranfs import TranfsLearner
from rnnp.nets.checkpoint import FINISHED, LAST, read_checkpoint

LEARNERS: dict[str, type[Learner]] = {
    "pretrain": Pretrain,
    "protonet": ProtoNet,
    "feat": Feat,
    "tranfs": TranfsLearner,
    "sieve": SieveLearner,
}


def build_learner(config: Config) -> Learner:
    torch.manual_seed(config["seed"])
    settings = dict(config["model"])
    return LEARNERS[settings.pop("name")](config, **settings)


def train(config: Config, folder: Path, name: str) -> None:
    """Train into `folder`, going on from its last checkpoint if it has one."""
    learner = build_learner(config)
    data = learner.data()
    last = folder / LAST
    with tracked(config, folder, "train", name) as run:
        trainer = build_trainer(
            config["trainer"],
            "Epoch",
            [KeepBestAndLast(folder)],
            # A spawned rank can't attach to a disabled run, and would start one of its own.
            logger=False if run.disabled else WandbLogger(experiment=run),
        )
        trainer.fit(learner, data, ckpt_path=last if last.exists() else None, weights_only=True)
    if trainer.is_global_zero:
        best = read_checkpoint(folder).metadata
        write_json(folder / FINISHED, best | {"finished": datetime.now(UTC).isoformat()})
