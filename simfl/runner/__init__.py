"""From a scenario to a trace: in memory, into a folder, or on from where a folder's run stopped."""

from simfl.runner.running import resume, run

__all__ = ["resume", "run"]
