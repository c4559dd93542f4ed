"""Refusing a job's invalid values. Nothing here imports PyTorch, so the answer comes at once."""

from pathlib import Path

from rnnp.errors import InputError, missing_checkpoint, require_choice, require_count, require_flag
from rnnp.jobs import Config
from rnnp.pretrained import BUNDLED
from rnnp.results import require_episode_settings
from rnnp.util.paths import path_exists
from rnnp.util.process import launched_ranks

ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps", "tpu")
PRECISIONS = ("32-true", "16-mixed", "bf16-mixed", "32", "16", "bf16")
# These counts have a lowest value. Lightning accepts a lower one, and then fails in mid-run.
TRAINER_COUNTS = {
    "max_epochs": 1,
    "accumulate_grad_batches": 1,
    "check_val_every_n_epoch": 1,
    "log_every_n_steps": 0,
}
MOST_EPISODES = 10_000_000
MOST_PROCESSES = 256  # The limit on workers, and on the devices of one node.
RESERVED_TRAINER_KEYS = {
    **dict.fromkeys(
        ("limit_val_batches", "limit_test_batches", "overfit_batches"),
        "would score only part of the episodes: lower episodes or validation.episodes instead",
    ),
    **dict.fromkeys(
        ("plugins", "enable_checkpointing", "use_distributed_sampler"),
        "is managed by rnnp: leave it out",
    ),
    "callbacks": "is a group of its own: write callbacks=NAME",
    "logger": "is a group of its own: write logger=NAME",
}


def check_settings(command: str, config: Config) -> None:
    require_episode_settings(*map(config.get, ("ways", "shots", "queries", "noise", "seed")))
    require_count("episodes", config["episodes"], maximum=MOST_EPISODES)
    for key, limits in ("workers", (0, MOST_PROCESSES)), ("embedding_batch", ()):
        if config[key] != "auto":
            require_count(key, config[key], *limits)
    require_choice("wandb.mode", config["wandb"]["mode"], ("offline", "online", "disabled"))
    if command == "train":
        require_count("save_every", config["save_every"])
    else:
        require_choice("split", config["split"], ("test", "val"))
        if not isinstance(value := config["normalize"], bool) and value not in ("auto", "best"):
            raise InputError(f"normalize={value} is invalid: use true, false, best or auto.")
        for key in "skip_trained_classes", "save_episodes":
            require_flag(key, config[key])
    # A result records the precision of its features, so a test has to name one.
    precisions = (*PRECISIONS, "auto") if command == "train" else PRECISIONS
    require_choice("trainer.precision", str(config["trainer"].get("precision")), precisions)
    _check_trainer(config["trainer"])


def require_checkpoints(config: Config) -> None:
    """Refuse a `checkpoint` or an `init` that doesn't exist."""
    for setting in filter(None, map(config.get, ("checkpoint", "init"))):
        path = Path(str(setting)).expanduser().absolute()
        if setting not in ("auto", "required", BUNDLED) and not path_exists(str(path)):
            raise missing_checkpoint(path)


def _check_trainer(settings: Config) -> None:
    """Check `trainer.*`, but not against this machine's devices: the job may run elsewhere."""
    require_choice("trainer.accelerator", settings.get("accelerator", "auto"), ACCELERATORS)
    require_count("trainer.num_nodes", nodes := settings.get("num_nodes", 1))
    devices, launched = settings.get("devices"), launched_ranks()
    if devices not in ("auto", -1) and not isinstance(devices, list):
        require_count("trainer.devices", devices, maximum=MOST_PROCESSES)
        if launched and devices * nodes != launched.total:
            raise InputError(
                f"{launched.total} processes were launched, for {devices * nodes} devices: set "
                "trainer.devices to the processes per node, and trainer.num_nodes."
            )
    for key, value in settings.items():
        if key in RESERVED_TRAINER_KEYS:
            raise InputError(f"trainer.{key} {RESERVED_TRAINER_KEYS[key]}.")
        if key in TRAINER_COUNTS and value is not None:
            require_count(f"trainer.{key}", value, TRAINER_COUNTS[key])
