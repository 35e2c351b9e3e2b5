"""One HTML page for a run or a sweep, which needs nothing else to open."""

from simfl.report.page import write_report

__all__ = ["write_report"]
