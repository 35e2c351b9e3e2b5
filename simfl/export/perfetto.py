"""A run as Chrome trace JSON, which ui.perfetto.dev opens."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simfl.analysis import one_run
from simfl.io.outputs import writing
from simfl.logbook import WHOLE_RUN
from simfl.trace.tables import Trace

DEVICES, DECODERS, SERVER, ABSENCES, LOGS = 1, 2, 3, 4, 5
JOB_FACTS = ["update", "round", "frequency_hz", "bandwidth_hz", "snr_db", "bits", "staleness", "energy_j"]
RADIO_FACTS = ["cell", "transport_blocks", "retransmissions", "mcs"]
_BATCH = 10_000


def write_perfetto(trace: Trace, path: str | PathLike[str], run: Any = None, force: bool = False) -> Path:
    """Write a track for each device and decoder, with merges, accuracy and logs. `run` picks one of a sweep."""
    batches = _events(one_run(trace, run))
    with writing(Path(path), force) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit":"ms","traceEvents":[\n' + next(batches))
        file.writelines(",\n" + batch for batch in batches)
        file.write("\n]}\n")
    return Path(path)


def _events(run: Trace) -> Iterator[str]:
    spans, jobs = run.spans, run.updates
    decoding = spans[spans["decoder"] >= 0]
    end = spans["end_s"].max() if len(spans) else 0.0
    away = run.absences[run.absences["start_s"] < end]
    away = away.assign(end_s=away["end_s"].clip(upper=end))
    yield from _names(DEVICES, "Devices", "device", spans["device"])
    yield from _names(DECODERS, "Decoders", "decoder", decoding["decoder"])
    yield from _names(SERVER, "Server", "server", pd.Series([0]))
    # A device can leave while its upload is decoded, so absences would overlap its own track's slices.
    yield from _names(ABSENCES, "Absences", "device", away["device"])
    # A job comes before its spans, so that one which starts with it nests inside it.
    yield from _slices(
        DEVICES, jobs, "device", "job: " + jobs["outcome"].astype(str), [*JOB_FACTS, *jobs.filter(RADIO_FACTS)]
    )
    yield from _slices(DEVICES, spans, "device", _span_names(spans), ["update", "energy_j"])
    yield from _slices(DECODERS, decoding, "decoder", _span_names(decoding), ["update", "device"])
    yield from _slices(ABSENCES, away, "device", "away", ["device"])
    server = {"pid": SERVER, "tid": _thread(SERVER, 0)}
    merges = server | {"ph": "i", "s": "t", "name": "merge", "ts": _nanoseconds(run.merges["time_s"]) / 1000}
    yield from _as_json(merges, run.merges.filter(["merge", "updates", "server", "sum_error"]))
    for depth, rows in run.evaluations.groupby("depth"):
        name = f"accuracy at depth {depth}"
        yield from _as_json(
            server | {"ph": "C", "name": name, "ts": _nanoseconds(rows["time_s"]) / 1000}, rows[["accuracy"]]
        )
    yield from _logged(run.logs[np.isfinite(run.logs["value"])])


def _logged(logs: pd.DataFrame) -> Iterator[str]:
    """Give a counter for each name, and for each device that it was logged for."""
    if len(logs):
        yield json.dumps({"ph": "M", "name": "process_name", "pid": LOGS, "args": {"name": "Logs"}})
    for name, rows in logs.groupby("name", sort=False):
        owners = (", device " + rows["device"].astype(str)).where(rows["device"] != WHOLE_RUN, "")
        counter = {"ph": "C", "name": json.dumps(name)[1:-1] + owners, "pid": LOGS, "tid": _thread(LOGS, 0)}
        yield from _as_json(counter | {"ts": _nanoseconds(rows["time_s"]) / 1000}, rows[["value"]])


def _names(process: int, name: str, track: str, numbers: pd.Series) -> Iterator[str]:
    if len(numbers):
        yield json.dumps({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})
        tracks = np.unique(numbers)
        fields = {"ph": "M", "name": "thread_name", "pid": process, "tid": _thread(process, tracks)}
        yield from _as_json(fields, pd.DataFrame({"name": [f"{track} {number}" for number in tracks]}))


def _slices(process: int, rows: pd.DataFrame, track: str, names: Any, facts: list[str]) -> Iterator[str]:
    # Both ends are rounded before subtracting, or neighbours could overlap by a nanosecond and be dropped.
    start, end = _nanoseconds(rows["start_s"]), _nanoseconds(rows["end_s"])
    place = {"pid": process, "tid": _thread(process, rows[track]), "ts": start / 1000, "dur": (end - start) / 1000}
    return _as_json({"ph": "X", "name": names} | place, rows[facts])


def _as_json(fields: dict[str, Any], facts: pd.DataFrame) -> Iterator[str]:
    """Give an event for each row of `facts`, in batches. Joining whole columns is many times as fast as `json`."""
    events = pd.DataFrame(fields, facts.index)
    for start in range(0, len(events), _BATCH):
        rows = slice(start, start + _BATCH)
        parts = ["{", _members(events.iloc[rows]), ',"args":{', _members(facts.iloc[rows]), "}}"]
        yield ",\n".join(pc.binary_join_element_wise(*parts, "").to_pylist())


def _members(table: pd.DataFrame) -> pa.Array:
    """Give each row as "name":value pairs, without those that are not finite. Texts must be escaped already."""
    members = []
    for name, column in table.items():
        numeric = pd.api.types.is_numeric_dtype(column)
        values = pa.array(column.to_numpy(), mask=~np.isfinite(column.to_numpy()) if numeric else None)
        quote = "" if numeric else '"'
        members.append(pc.binary_join_element_wise(f'"{name}":{quote}', values.cast(pa.string()), quote, ""))
    return pc.binary_join_element_wise(*members, ",", null_handling="skip")


def _thread(process: int, number: Any) -> Any:
    """Give an id as an operating system would give: never 0, and in one process only."""
    return 10 * (number + 1) + process


def _span_names(spans: pd.DataFrame) -> np.ndarray:
    groups = spans.groupby(["activity", "layer", "result"], observed=True)
    names = [
        activity + (f" layer {layer}" if layer else "") + ("" if result == "done" else f" ({result})")
        for activity, layer, result in groups.size().index
    ]
    return np.array(names, object)[groups.ngroup()]


def _nanoseconds(seconds: pd.Series) -> np.ndarray:
    return np.rint(seconds.to_numpy(float) * 1e9)
