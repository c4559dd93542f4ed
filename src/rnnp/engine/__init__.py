"""What runs a job: the DataModule, the Trainer, checkpoints, embedding and W&B."""
