"""Backbones, FEAT's adapter, and the files that hold their weights."""
