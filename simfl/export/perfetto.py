"""A run as Chrome trace JSON, which ui.perfetto.dev opens."""

import json
import math
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simfl.analysis import one_run
from simfl.outputs import writing
from simfl.trace.tables import Trace

DEVICES, DECODERS, SERVER, ABSENCES = 1, 2, 3, 4
JOB_FACTS = ["update", "round", "frequency_hz", "bandwidth_hz", "snr_db", "bits", "staleness", "energy_j"]

Event = dict[str, Any]


def write_perfetto(trace: Trace, path: str | PathLike[str], run: Any = None, force: bool = False) -> Path:
    """Write a track for each device and decoder, with merges and accuracy. `run` picks one of a sweep."""
    events = _events(one_run(trace, run))
    with writing(Path(path), force) as draft, draft.open("w", encoding="utf-8") as file:
        separator = '{"displayTimeUnit":"ms","traceEvents":[\n'
        while batch := list(islice(events, 10_000)):
            file.write(separator + json.dumps(batch, separators=(",", ":"), allow_nan=False)[1:-1])
            separator = ",\n"
        file.write("\n]}\n")
    return Path(path)


def _events(run: Trace) -> Iterator[Event]:
    spans, jobs = run.spans, run.updates
    decoding = spans[spans["decoder"] >= 0]
    end = spans["end_s"].max() if len(spans) else 0.0
    away = run.absences[run.absences["start_s"] < end].assign(
        end_s=lambda rows: rows["end_s"].clip(upper=end)
    )
    yield from _names(DEVICES, "Devices", "device", spans["device"])
    yield from _names(DECODERS, "Decoders", "decoder", decoding["decoder"])
    yield from _names(SERVER, "Server", "server", pd.Series([0]))
    # A device can leave while its upload is decoded, so absences would overlap its own track's slices.
    yield from _names(ABSENCES, "Absences", "device", away["device"])
    # A job comes before its spans, so that one which starts with it nests inside it.
    yield from _slices(DEVICES, jobs, "device", "job: " + jobs["outcome"].astype(str), JOB_FACTS)
    yield from _slices(DEVICES, spans, "device", _span_names(spans), ["update", "energy_j"])
    yield from _slices(DECODERS, decoding, "decoder", _span_names(decoding), ["update", "device"])
    yield from _slices(ABSENCES, away, "device", pd.Series("away", away.index), ["device"])
    for time, merge in zip(_nanoseconds(run.merges["time_s"]).tolist(), run.merges.itertuples(), strict=True):
        facts = {"merge": merge.merge, "updates": merge.updates}
        yield {
            "ph": "i",
            "s": "t",
            "name": "merge",
            "pid": SERVER,
            "tid": _thread(SERVER, 0),
            "ts": time / 1000,
            "args": facts,
        }
    scores = run.evaluations
    for time, score in zip(_nanoseconds(scores["time_s"]).tolist(), scores.itertuples(), strict=True):
        facts = {f"at depth {score.depth}": score.accuracy}
        yield {"ph": "C", "name": "accuracy", "pid": SERVER, "ts": time / 1000, "args": facts}


def _names(process: int, name: str, track: str, numbers: pd.Series) -> Iterator[Event]:
    if len(numbers):
        yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}
    for number in np.unique(numbers).tolist():
        facts = {"name": f"{track} {number}"}
        yield {
            "ph": "M",
            "name": "thread_name",
            "pid": process,
            "tid": _thread(process, number),
            "args": facts,
        }


def _slices(
    process: int, rows: pd.DataFrame, track: str, names: pd.Series, facts: list[str]
) -> Iterator[Event]:
    # Both ends are rounded before subtracting, or neighbours would overlap by a nanosecond and be dropped.
    start, end = _nanoseconds(rows["start_s"]), _nanoseconds(rows["end_s"])
    columns = [names, _thread(process, rows[track]), start / 1000, (end - start) / 1000]
    for name, thread, time, length, *values in zip(
        *(column.tolist() for column in (*columns, *(rows[fact] for fact in facts))), strict=True
    ):
        known = {fact: value for fact, value in zip(facts, values, strict=True) if math.isfinite(value)}
        yield {
            "ph": "X",
            "name": name,
            "pid": process,
            "tid": thread,
            "ts": time,
            "dur": length,
            "args": known,
        }


def _thread(process: int, number: Any) -> Any:
    """An id as an operating system would give: never 0, and in one process only."""
    return 10 * (number + 1) + process


def _span_names(spans: pd.DataFrame) -> pd.Series:
    groups = spans.groupby(["activity", "layer", "result"], observed=True)
    names = [
        activity + (f" layer {layer}" if layer else "") + ("" if result == "done" else f" ({result})")
        for activity, layer, result in groups.size().index
    ]
    return pd.Series(np.array(names, object)[groups.ngroup()], dtype=object)


def _nanoseconds(seconds: pd.Series) -> np.ndarray:
    return np.rint(seconds.to_numpy(float) * 1e9)
