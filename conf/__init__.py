"""Hydra configs, installed as `rnnp.conf`."""
