"""RNNP: k-means over the supports and their hybrids."""

from rnnp.testers.rnnp.tester import RNNP

__all__ = ["RNNP"]
