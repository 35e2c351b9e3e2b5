"""Spans packed for the page's timeline."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from simfl import limits
from simfl.analysis import one_run
from simfl.analysis.labels import counting
from simfl.analysis.runs import is_sweep, point_numbers, setting, states
from simfl.errors import InputError
from simfl.plots import timeline_spans
from simfl.plots.intervals import inside, time_window
from simfl.trace.columns import OUTCOMES
from simfl.trace.tables import Trace

MOST_RUNS = 24
_ARRAYS = {"<f8": "Float64Array", "<f4": "Float32Array", "<i4": "Int32Array", "u1": "Uint8Array"}


def timelines(trace: Trace, start_s: float) -> dict[str, Any]:
    """Give what the page's scripts draw: the run, or one run of each point of a sweep, from `start_s` on."""
    examples = _examples(trace)
    offered = [one_run(trace, run) for run in examples[:MOST_RUNS]]
    reaching = [run for run in offered if run.spans["end_s"].max() > start_s]
    if start_s and not reaching:
        raise InputError(f"the timeline is to start at {start_s:g} s, but no span ends after that")
    remarks = ["It offers one run of each point."] if len(examples) < len(trace.runs) else []
    if len(examples) > MOST_RUNS:
        remarks.append(f"Only the first {MOST_RUNS} of {len(examples):,} points are here; --where chooses others.")
    if start_s:
        remarks.append(f"It leaves out all before {start_s:g} s; the pictures and tables cover whole runs.")
    if ended := len(offered) - len(reaching):
        remarks.append(f"Left out for having no job after {start_s:g} s: {counting(ended, 'run')}.")
    return {
        "kinds": list(timeline_spans.KIND_COLOURS),
        "colours": list(timeline_spans.KIND_COLOURS.values()),
        "shades": [to_hex(colour) for colour in timeline_spans.FREQUENCY_COLOURS(np.linspace(0, 1, 32))],
        "retransmission": timeline_spans.RETRANSMISSION_COLOUR,
        "outcomes": list(OUTCOMES),
        "meanings": list(OUTCOMES.values()),
        "marks": {outcome: _outlined(mark) for outcome, mark in timeline_spans.LOSS_MARKS.items()},
        "remarks": remarks,
        "runs": [_packed_run(run, start_s, limits.REPORT_SPANS // len(reaching)) for run in reaching],
    }


def _outlined(mark: timeline_spans.Mark) -> dict[str, Any]:
    """Give the mark with the corners of matplotlib's shape for it, so that the page and the picture agree."""
    shape = MarkerStyle(mark.marker)
    [corners] = shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(20))
    return {"corners": (np.asarray(corners) / 10).round(2).tolist(), "colour": mark.colour, "words": mark.words}


def _examples(trace: Trace) -> list[Any]:
    """Give the number of each point's first complete run, or else of its first run."""
    if not is_sweep(trace):
        return [None]
    runs = trace.runs[["run"]].assign(point=point_numbers(trace), unfinished=states(trace) != "complete")
    chosen = runs.sort_values(["point", "unfinished"], kind="stable").drop_duplicates("point")
    return chosen["run"].tolist()


def _packed_run(run: Trace, start: float, most_spans: int) -> dict[str, Any]:
    """Give the first spans that end after `start`, with the jobs, merges and rounds that go with them."""
    spans = timeline_spans.drawn_spans(run)
    spans, whole = spans[spans["end_s"] > start], float(run.spans["end_s"].max())
    end = whole
    if len(spans) > most_spans:
        spans = spans[spans["start_s"].rank(method="first") <= most_spans]
        end = float(spans["start_s"].max()) if spans["start_s"].max() > start else float(spans["end_s"].max())
    jobs, resent = timeline_spans.job_facts(run), timeline_spans.retransmissions(run)
    jobs, resent = jobs[jobs["update"].isin(spans["update"].unique())], inside(resent, start, end)
    rounds, merges = timeline_spans.round_starts(run).reset_index(), timeline_spans.merge_times(run)
    has_slots = 0 < len(resent) <= most_spans
    spans = spans.assign(job=pd.Index(jobs["update"]).get_indexer(spans["update"]), kind=spans["kind"].cat.codes)
    jobs = jobs.assign(outcome=pd.Index(OUTCOMES).get_indexer(jobs["outcome"].astype(object)))
    return {
        "name": run.info.get("name", ""),
        "limits": [start, end],
        "whole": whole,
        "devices": int(setting(run, "devices.count")[0]),
        "cells": len(run.cells),
        "view": [start, min(start + time_window(run, None)[1], end)],
        "frequencies": np.nan_to_num(
            [run.devices["min_frequency_hz"].min(), run.devices["max_frequency_hz"].max()]
        ).tolist(),
        "spans": _packed(spans, {"<f8": "start_s end_s", "<i4": "device decoder job", "u1": "kind layer"}),
        "jobs": _packed(
            jobs,
            {
                "<f8": "start_s end_s",
                "<f4": "frequency_hz bandwidth_hz snr_db energy_j retransmissions transport_blocks",
                "<i4": "update round device staleness cell",
                "u1": "outcome",
            },
        ),
        "merges": _packed(merges[merges["time_s"].between(start, end)], {"<f8": "time_s", "u1": "in_cloud"}),
        "rounds": _packed(rounds[rounds["round"].isin(jobs["round"].unique())], {"<f8": "start_s", "<i4": "round"}),
        "hasSlots": has_slots,
        "resent": _packed(resent if has_slots else resent[:0], {"<f8": "start_s end_s", "<i4": "device"}),
    }


def _packed(table: pd.DataFrame, columns: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Give each column as the name of a typed array and its bytes, which load far faster than JSON numbers."""
    return {
        name: (_ARRAYS[kind], base64.b64encode(table[name].to_numpy(kind).tobytes()).decode())
        for kind, names in columns.items()
        for name in names.split()
    }
