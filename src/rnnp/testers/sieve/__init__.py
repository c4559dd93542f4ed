"""Sieve: one learned tester for any features. docs/sieve.md explains the method."""

from rnnp.testers.sieve.tester import Sieve

__all__ = ["Sieve"]
