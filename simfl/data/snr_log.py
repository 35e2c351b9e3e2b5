"""SNR measured over time."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.io.table_reader import Table, column_key, read_table

Floats = NDArray[np.float64]

_SNR_COLUMNS = ("snr_db", "snr", "sinr_db", "sinr")
_UNITS = {
    1.0: "s sec secs second seconds",
    1e3: "ms msec msecs milli millis millisec millisecond milliseconds",
    1e6: "us μs usec μsec usecs micro micros microsec microsecond microseconds",
    1e9: "ns nsec nsecs nano nanos nanosec nanosecond nanoseconds",
    1 / 60: "min mins minute minutes",
    1 / 3600: "h hr hrs hour hours",
    1 / 86400: "day days",
}
_PER_SECOND = {word: count for count, words in _UNITS.items() for word in words.split()}
_TIME_COLUMNS = (
    *("time_s", "timestamp", "time", "datetime", "date_time", "seconds", "t"),
    *(f"{name}{unit}" for name in ("time_", "timestamp_", "time", "timestamp") for unit in _PER_SECOND),
)
_DATE_FORMATS = (
    "ISO8601",
    "%Y.%m.%d_%H.%M.%S",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%H:%M:%S",
    "%H:%M:%S.%f",
)


def read_snr_log(
    path: str | os.PathLike[str], snr_column: str | None = None, time_column: str | None = None
) -> tuple[Floats, Floats]:
    """Times in seconds, rising strictly from 0, and the SNR in dB from each of them on.

    Rows without a reading are left out. Of several readings with one timestamp, the last counts.
    """
    snr_names = (snr_column,) if snr_column else _SNR_COLUMNS
    time_names = (time_column,) if time_column else _TIME_COLUMNS
    table = read_table(Path(path), snr_names)
    snr_at, time_at = table.require(*snr_names), table.require(*time_names)
    snr_db = table.numbers(snr_at, gaps=True)
    table.refuse(snr_at, np.abs(snr_db) > 200, "an SNR in dB lies between -200 and 200; empty a cell that has none")
    times_s = _seconds(table, time_at)
    if (np.diff(times_s) <= 0).all():
        times_s, snr_db = times_s[::-1], snr_db[::-1]
    table.refuse(time_at, np.diff(times_s, prepend=-np.inf) < 0, "time goes backwards here; sort the rows")

    measured = ~np.isnan(snr_db)
    times_s, snr_db = times_s[measured], snr_db[measured]
    last = np.diff(times_s, append=np.inf) > 0
    if last.sum() < 2:
        raise InputError(f"{path} needs SNR readings at two or more different times")
    return times_s[last] - times_s[0], snr_db[last]


def _per_second(name: str) -> float | None:
    """How many of the unit in a name such as "Time (msec)" or elapsedMs make a second."""
    words = column_key(re.sub("(?<=[a-z]{2})(?=[A-Z])", "_", name)).split("_")
    units = (re.sub("^time(stamp)?", "", word) for word in reversed(words))
    return next((_PER_SECOND[unit] for unit in units if unit in _PER_SECOND), None)


def _is_clock(times: Floats) -> bool:
    """Whether all are valid as hhmmss, and skip the 40 numbers at a minute's end without a real pause."""
    if not ((times >= 0) & (times < 240_000) & (times % 100 < 60) & (times % 10_000 < 6000)).all():
        return False
    steps = np.abs(np.diff(times // 10_000 * 3600 + times // 100 % 100 * 60 + times % 100))
    turns = np.diff(times // 100) != 0
    return bool(turns.any() and not turns.all() and steps[turns].min() <= 2 * steps[~turns].max() < 100)


def _seconds(table: Table, column: int) -> Floats:
    if table.holds_numbers(column):
        times = table.numbers(column)
        per_second = _per_second(table.names[column])
        times_s = times / (per_second or 1)
        table.refuse(column, times_s > 1e11, "too large for seconds; end the column's name in _ms, _us or _ns")
        # Spreadsheets store a date as days since 1900, which puts 1982 to 2064 in this range.
        if not per_second and 30_000 < times[0] < 60_000 and np.ptp(times) < 2:
            table.refuse(column, True, "this looks like a date in days; if it is seconds, name the column time_s")
        if not per_second and _is_clock(times):
            table.refuse(column, True, "this looks like hhmmss; write hh:mm:ss or, if seconds, name the column time_s")
        return times_s
    text = pd.Series(table.text(column))
    parsed = [
        pd.to_datetime(text, format=form, errors="coerce", utc=True)
        for form in _DATE_FORMATS
        if pd.notna(pd.to_datetime(text[0], format=form, errors="coerce"))
    ]
    faults = min((dates.isna().to_numpy() for dates in parsed), key=np.sum, default=True)
    table.refuse(column, faults, "a time is needed, in seconds or such as 2019-11-25 15:34:34")
    first, *others = [(dates - dates[0]).dt.total_seconds().to_numpy() for dates in parsed if dates.notna().all()]
    for other in others:
        table.refuse(column, other != first, "day and month could be either way round; write 2019-11-25")
    return np.asarray(first)
