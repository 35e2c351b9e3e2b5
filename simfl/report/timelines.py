"""Spans packed for the page's timeline."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from simfl import limits
from simfl.analysis import one_run
from simfl.analysis.jobs import DROPPED
from simfl.analysis.runs import is_sweep, point_keys, states
from simfl.analysis.statistics import group_numbers
from simfl.errors import InputError
from simfl.plots.intervals import time_window
from simfl.plots.lanes import FREQUENCY_COLOURS, KIND_COLOURS, drawn_spans
from simfl.trace.columns import OUTCOMES
from simfl.trace.tables import Trace

MOST_RUNS = 24
_ARRAYS = {"<f8": "Float64Array", "<f4": "Float32Array", "<i4": "Int32Array", "u1": "Uint8Array"}


def timelines(trace: Trace, start_s: float) -> dict[str, Any]:
    """What timeline.js draws: the run, or one run of each point of a sweep, from `start_s` on."""
    runs = [run for run in _examples(trace) if len(run.spans)]
    reaching = [run for run in runs if run.spans["end_s"].max() > start_s]
    if start_s and not reaching:
        raise InputError(f"the timeline is to start at {start_s:g} s, but no span ends after that")
    return {
        "kinds": list(KIND_COLOURS),
        "colours": list(KIND_COLOURS.values()),
        "shades": [to_hex(colour) for colour in FREQUENCY_COLOURS(np.linspace(0, 1, 32))],
        "outcomes": list(OUTCOMES),
        "dropped": DROPPED,
        "runs": [_packed_run(run, start_s, limits.REPORT_SPANS // len(reaching)) for run in reaching],
    }


def _examples(trace: Trace) -> list[Trace]:
    if not is_sweep(trace):
        return [trace]
    runs = trace.runs[["run"]].assign(
        point=group_numbers(trace.runs, point_keys(trace)), unfinished=states(trace) != "complete"
    )
    chosen = runs.sort_values(["point", "unfinished"], kind="stable").drop_duplicates("point")
    return [one_run(trace, run) for run in chosen["run"][:MOST_RUNS]]


def _packed_run(run: Trace, start: float, most_spans: int) -> dict[str, Any]:
    spans = drawn_spans(run)
    spans, whole = spans[spans["end_s"] > start], float(run.spans["end_s"].max())
    end = whole
    if len(spans) > most_spans:
        spans = spans[spans["start_s"].rank(method="first") <= most_spans]
        end = float(spans["start_s"].max()) if spans["start_s"].max() > start else float(spans["end_s"].max())
    jobs = run.updates[run.updates["update"].isin(spans["update"].unique())]
    spans = spans.assign(job=pd.Index(jobs["update"]).get_indexer(spans["update"]), kind=spans["kind"].cat.codes)
    jobs = jobs.assign(outcome=pd.Index(OUTCOMES).get_indexer(jobs["outcome"].astype(object)))
    return {
        "name": run.info.get("name", ""),
        "limits": [start, end],
        "whole": whole,
        "view": [start, min(start + time_window(run, None)[1], end)],
        "frequencies": np.nan_to_num(
            [run.devices["min_frequency_hz"].min(), run.devices["max_frequency_hz"].max()]
        ).tolist(),
        "spans": _packed(spans, {"<f8": "start_s end_s", "<i4": "device decoder job", "u1": "kind layer"}),
        "jobs": _packed(
            jobs,
            {
                "<f8": "end_s",
                "<f4": "frequency_hz bandwidth_hz snr_db energy_j",
                "<i4": "update round device staleness",
                "u1": "outcome",
            },
        ),
        "merges": _packed(run.merges[run.merges["time_s"].between(start, end)], {"<f8": "time_s"}),
    }


def _packed(table: pd.DataFrame, columns: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Each column as the name of a typed array and its bytes, which load far faster than JSON numbers."""
    return {
        name: (_ARRAYS[kind], base64.b64encode(table[name].to_numpy(kind).tobytes()).decode())
        for kind, names in columns.items()
        for name in names.split()
    }
