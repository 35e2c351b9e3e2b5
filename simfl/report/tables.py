"""The report's tables of measures."""

from collections.abc import Callable, Iterator

import pandas as pd

from simfl import analysis
from simfl.analysis.readable import TextTable, readable
from simfl.analysis.runs import is_sweep
from simfl.analysis.series import recorded
from simfl.trace.tables import Trace

MOST_ROWS = 500

_MEASURES: dict[str, Callable[[Trace], pd.DataFrame]] = {
    "Energy by activity": analysis.energy,
    "Latency, from dispatch to end": analysis.latency,
    "Outcomes of jobs": analysis.outcomes,
    "Decoding rates": analysis.decoding_rates,
    "A device's time, on average": analysis.idle_time,
    "Use of the band": analysis.band_use,
    "Staleness of merged updates": analysis.staleness,
    "Fairness (Jain's index; 1 is even)": analysis.fairness,
    "Cost of computing": analysis.cost,
    "Logged values": analysis.logged,
}
_FINAL_VALUES = {
    "Balanced accuracy": "balanced_accuracy",
    "Accuracy of the worst tenth of devices": "worst_tenth_accuracy",
}


def measure_tables(trace: Trace, spread: bool) -> Iterator[TextTable]:
    """Give each measure that has a value in this trace."""
    finals = {title: name for title, name in _FINAL_VALUES.items() if recorded(trace, name)}
    tables = {title: analysis.final_value(trace, name, "full") for title, name in finals.items()}
    for title, table in (tables | {title: measure(trace) for title, measure in _MEASURES.items()}).items():
        if table["runs"].any():
            shown = f"{title} (the first {MOST_ROWS} of {len(table):,} rows)" if len(table) > MOST_ROWS else title
            text = readable(table.head(MOST_ROWS), spread=spread, title=shown)
            yield text if is_sweep(trace) else text._replace(cells=text.cells.drop(columns="runs"))
