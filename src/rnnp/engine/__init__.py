"""The DataModule, the Trainer, checkpoints, embedding and W&B."""
