"""SNR measured over time."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.table_reader import Table, read_table

Floats = NDArray[np.float64]

_SNR_COLUMNS = ("snr_db", "snr", "sinr_db", "sinr")
_PER_SECOND = {"ms": 1e3, "us": 1e6, "μs": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
_TIME_COLUMNS = (
    *("time_s", "timestamp", "time", "datetime", "date_time", "seconds", "t"),
    *(f"{name}_{unit}" for name in ("time", "timestamp") for unit in ("s", *_PER_SECOND)),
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


def _seconds(table: Table, column: int) -> Floats:
    if table.holds_numbers(column):
        times = table.numbers(column)
        times_s = times / _PER_SECOND.get(table.keys[column].rpartition("_")[2], 1)
        table.refuse(column, times_s > 1e11, "too large for seconds; end the column's name in _ms, _us or _ns")
        # Spreadsheets store a date as days since 1900, which puts 1982 to 2064 in this range.
        if "_" not in table.keys[column] and 30_000 < times[0] < 60_000 and np.ptp(times) < 2:
            table.refuse(column, True, "this looks like a date in days; if it is seconds, name the column time_s")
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
