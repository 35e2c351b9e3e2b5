"""A trace for other tools, and its tables for papers."""

from simfl.export.paper_tables import latex_table, markdown_table
from simfl.export.perfetto import write_perfetto
from simfl.export.scenario_file import to_toml
from simfl.export.spreadsheet import write_csv

__all__ = ["latex_table", "markdown_table", "to_toml", "write_csv", "write_perfetto"]
