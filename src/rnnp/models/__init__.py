"""The LightningModules that train, their optimiser and their augmentation."""
