"""Rows of a trace, packed as they happen."""

import struct
import zlib

import numpy as np
import pandas as pd

from simfl.trace.columns import DECODE_PROBABILITY, TABLES, Column


class Rows:
    """One table's rows that have not been taken yet."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self._columns, self._packed = columns, bytearray()
        codes = [{int: "q", float: "d"}.get(column.kind, "b") for column in columns.values()]  # type: ignore[arg-type]
        self._layout = np.dtype(list(zip(columns, codes, strict=True)))
        self.pack = struct.Struct("=" + "".join(codes)).pack
        """From values in the order of the columns to a row. A categorical value is given by its position."""

        self.append = self._packed.extend
        self.checksum = 0
        """Of every row that has been taken or dropped."""

    def add(self, *row: float) -> None:
        """Pack and append. Code that runs for every update calls those two itself, to save a call."""
        self.append(self.pack(*row))

    @property
    def bytes_held(self) -> int:
        return len(self._packed)

    def drop(self) -> None:
        self.checksum = zlib.crc32(self._packed, self.checksum)
        self._packed.clear()

    def take(self) -> pd.DataFrame:
        values = {name: np.frombuffer(self._packed, self._layout)[name].copy() for name in self._columns}
        self.drop()
        for name, column in self._columns.items():
            if isinstance(column.kind, tuple):
                values[name] = pd.Categorical.from_codes(values[name], column.kind)
        return pd.DataFrame(values, copy=False)


class Recorder:
    """The tables that grow during a run."""

    def __init__(self, layers: int) -> None:
        probabilities = {DECODE_PROBABILITY.format(layer=layer): Column(float, "") for layer in range(1, layers + 1)}
        self.spans = Rows(TABLES["spans"])
        self.updates = Rows(TABLES["updates"] | probabilities)
        self.evaluations = Rows(TABLES["evaluations"])
        self.merges = Rows(TABLES["merges"])
        self.absences = Rows(TABLES["absences"])
        self.tables: dict[str, Rows] = dict(vars(self))

    @property
    def bytes_held(self) -> int:
        return sum(rows.bytes_held for rows in self.tables.values())

    def checksums(self) -> dict[str, int]:
        return {name: rows.checksum for name, rows in self.tables.items()}

    def drop(self) -> None:
        for rows in self.tables.values():
            rows.drop()

    def take(self) -> dict[str, pd.DataFrame]:
        return {name: rows.take() for name, rows in self.tables.items()}
