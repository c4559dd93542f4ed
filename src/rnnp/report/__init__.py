"""Tables, statistics and figures from the results that test jobs left on disk."""

from rnnp.report.terminal import print_results
from rnnp.report.writing import Report, write_report

__all__ = ["Report", "print_results", "write_report"]
