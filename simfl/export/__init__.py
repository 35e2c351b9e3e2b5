"""A trace for other tools."""

from simfl.export.perfetto import write_perfetto
from simfl.export.spreadsheet import write_csv

__all__ = ["write_csv", "write_perfetto"]
