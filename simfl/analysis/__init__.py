"""Functions from a trace to DataFrames, alike for a run and for a sweep.

A measure gives one row per point of the sweep: the swept keys other than `seed`, then `runs` (averaged),
`left_out`, and each value with `_low` and `_high`, its 95% interval over seeds. With `per_run=True` it gives
one row per run, which `average` and `paired` take.
"""

from simfl.analysis.accuracy import curves, final_accuracy, final_value, to_target
from simfl.analysis.jobs import cost, decoding_rates, fairness, latency, outcomes, staleness
from simfl.analysis.resources import band_use, energy, idle_time, totals
from simfl.analysis.selection import one_run, select
from simfl.analysis.statistics import average, paired
from simfl.analysis.text import summary

__all__ = [
    "average",
    "band_use",
    "cost",
    "curves",
    "decoding_rates",
    "energy",
    "fairness",
    "final_accuracy",
    "final_value",
    "idle_time",
    "latency",
    "one_run",
    "outcomes",
    "paired",
    "select",
    "staleness",
    "summary",
    "to_target",
    "totals",
]
