"""The one reader of users' tables: delimited text as spreadsheets save it, or Parquet."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError
from simfl.io.categories import NO_VALUE

FLAGS = ("false", "true")

_SEPARATORS = (",", ";", "\t")
_LINES_SEARCHED = 100
_NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_MAYBE_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"

_Header = tuple[int, str, list[str]]
"""The header's row number, separator and names."""


def column_key(name: str) -> str:
    """What is left of a name without its letter case and punctuation: "Battery (J)" is battery_j."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


@dataclass(frozen=True)
class Table:
    """Columns are addressed by position. `cells` is indexed by the row numbers that a spreadsheet shows."""

    file: Path
    names: list[str]
    cells: pd.DataFrame
    separator: str = ","

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has."""
        for wanted in map(column_key, names):
            if self.keys.count(wanted) > 1:
                raise InputError(f"{self.file} has more than one column named {wanted!r}")
            if wanted in self.keys:
                return self.keys.index(wanted)
        return None

    def require(self, *names: str) -> int:
        """As `find`, but the column must be there."""
        if (column := self.find(*names)) is None:
            raise InputError(f"{self.file} has no column {_listed(names)}; it has {_listed(self.names, 'and')}")
        return column

    def text(self, column: int) -> NDArray[np.str_]:
        """A column in which no cell may be empty. A number's decimal comma becomes a point."""
        cells = _trimmed(self.cells.iloc[:, column])
        self.refuse(column, cells == "", "a value is needed")
        if self.separator != "," and (decimal := cells.str.fullmatch("-?[0-9]+,[0-9]+")).any():
            cells = cells.mask(decimal, cells.str.replace(",", "."))
        return cells.to_numpy(dtype=str)

    def holds_numbers(self, column: int) -> bool:
        """Whether the column starts with a number."""
        return bool(_trimmed(self.cells.iloc[:1, column]).str.fullmatch(_NUMBER).all())

    def numbers(self, column: int, *, gaps: bool = False, hint: str = "") -> NDArray[np.float64]:
        """A column of finite numbers. With `gaps`, a cell that is empty, "-", "n/a" or the like is NaN."""
        cells = self.cells.iloc[:, column]
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = self._parsed(column, hint)
        self.refuse(column, np.isinf(values) if gaps else ~np.isfinite(values), "a finite number is needed")
        return values

    def refuse(self, column: int, faulty: Any, cause: str) -> None:
        """Raise an error that names the first faulty cell, if there is one."""
        if np.any(faulty):
            place = int(np.argmax(faulty))
            [cell] = _trimmed(self.cells.iloc[place : place + 1, column])
            raise InputError(
                f"{self.file}, row {self.cells.index[place]}, column {self.names[column]!r} "
                f"{f'holds {cell[:60]!r}' if cell else 'is empty'}: {cause}"
            )

    def _parsed(self, column: int, hint: str) -> NDArray[np.float64]:
        codes, distinct = pd.factorize(self.cells.iloc[:, column], use_na_sentinel=False)
        text = _trimmed(pd.Series(distinct)).str.replace("−", "-")
        present = ~text.str.lower().isin(NO_VALUE)
        for faulty, cause in (
            (
                present & ~text.str.fullmatch(_NUMBER),
                f"a plain number is needed, with no unit or thousands separator{hint}",
            ),
            (
                text.str.contains(",") & (self.separator == ","),
                "a comma-separated file needs decimal points, and no thousands separators",
            ),
        ):
            self.refuse(column, faulty.to_numpy(dtype=bool)[codes], cause)
        if (doubtful := text.str.fullmatch(_MAYBE_THOUSANDS)).any():
            self.refuse(
                column,
                (doubtful & (text.str[-4:-3] != self._decimal_mark)).to_numpy(dtype=bool)[codes],
                "this could be a decimal or a thousands separator. Remove it, or add a fourth decimal",
            )
        return text.where(present, "nan").str.replace(",", ".").to_numpy(dtype=object).astype(float)[codes]

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that the file's unambiguous numbers use; empty if they use both, or if nothing tells."""
        if self.separator == ",":
            return "."
        text = _trimmed(pd.concat([cells.drop_duplicates() for _, cells in self.cells.items()]))
        clear = text[text.str.fullmatch(_NUMBER) & ~text.str.fullmatch(_MAYBE_THOUSANDS)]
        marks = [mark for mark in ".," if clear.str.contains(mark, regex=False).any()]
        return marks[0] if len(marks) == 1 else ""


def read_table(file: Path, expected: Collection[str], *, as_text: Collection[str] = (), hint: str = "") -> Table:
    """Read a table, whose header is the row with one of the `expected` names. Rows above it are titles.

    Columns named in `as_text` are not read as numbers, which would round long IDs. `hint` ends the error
    for a missing header.
    """
    try:
        if file.stat().st_size > limits.DATA_BYTES:
            raise InputError(f"{file} is larger than the limit of {limits.DATA_BYTES // 2**30} GiB")
        if file.suffix.lower() == ".parquet":
            table = _read_parquet(file)
        else:
            with file.open(encoding="utf-8-sig") as stream:
                table = _read_text(file, stream, _header(file, stream, expected, hint), as_text)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as CSV UTF-8") from None
    if table.cells.empty:
        raise InputError(f"{file} has no rows below its header")
    return table


def _read_parquet(file: Path) -> Table:
    import pyarrow.parquet

    try:
        shape = pyarrow.parquet.read_metadata(file)
        if shape.num_rows * shape.num_columns > limits.DATA_VALUES:
            raise InputError(f"{file} has more than the limit of {limits.DATA_VALUES:,} values")
        cells = pd.read_parquet(file)
    except pyarrow.ArrowException as error:
        raise InputError(f"cannot read {file} as Parquet: {error}") from None
    cells = cells.reset_index([name for name in cells.index.names if name and name not in cells])
    names = [str(name) for name in cells.columns]
    for name, (_, column) in zip(names, cells.items(), strict=True):
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all():
            raise InputError(f"{file}, column {name!r} holds lists or records; give each value its own column")
    return Table(file, names, cells.set_axis(range(1, len(cells) + 1)))


def _read_text(file: Path, stream: TextIO, header: _Header, as_text: Collection[str]) -> Table:
    header_row, separator, names = header
    _go_below(stream, header_row)
    text_keys = set(map(column_key, as_text))
    # One more column than the header has, for a separator at the end of each row.
    names.append("")
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                stream,
                sep=separator,
                names=range(len(names)),
                index_col=False,
                # Only beside commas is "1.500" sure to be one and a half.
                dtype={
                    column: str
                    for column, name in enumerate(names)
                    if separator != "," or column_key(name) in text_keys
                },
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        if "EOF inside string" in str(error):
            raise InputError(f"{file} has a quotation mark that is never closed") from None
        line = re.search(r"in line (\d+)", str(error))
        row = header_row + (int(line[1]) if line else 1)
        raise InputError(f"{file}, row {row} has more cells than the header. Is there a decimal comma?") from None
    cells.index += header_row + 1
    table = Table(file, names, cells, separator)
    _refuse_short_rows(table, stream, header_row)
    return _without_blanks(table)


def _go_below(stream: TextIO, row: int) -> None:
    stream.seek(0)
    for _ in range(row):
        stream.readline()


def _refuse_short_rows(table: Table, stream: TextIO, header_row: int) -> None:
    """A row may stop short of a remark, but not of a column of numbers: its values may have moved to the left."""
    named = [column for column, name in enumerate(table.names) if name]
    if table.cells.iloc[:, named[-1]].notna().all():
        return
    # pandas does not tell a missing cell from an empty one.
    _go_below(stream, header_row)
    try:
        rows = csv.reader(stream, delimiter=table.separator, skipinitialspace=True)
        widths = np.array([len(row) if any(map(str.strip, row[1:])) else len(table.names) for row in rows])
    except csv.Error as error:
        raise InputError(f"cannot read {table.file}: {error}") from None
    for column in named:
        if (short := widths <= column).any() and _trimmed(table.cells.iloc[:, column]).str.fullmatch(_NUMBER).any():
            table.refuse(column, short, "the row has fewer cells than the header, so any of them could be missing")


def _header(file: Path, stream: TextIO, expected: Collection[str], hint: str) -> _Header:
    """The last row with an expected name before the values start, or else a fuller one below."""
    keys = set(map(column_key, expected))
    best: _Header | None = None
    most, values_seen = 0, False
    fullest_row: list[str] = []
    for row in range(1, _LINES_SEARCHED + 1):
        line = stream.readline(2**24)
        values_seen |= any(_is_value(cell.strip(' "\n')) for cell in re.split("[,;\t]", line))
        for separator in _SEPARATORS:
            try:
                names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            filled = [name for name in names if name]
            # A label such as "y" among the data must not pass for the name of a column.
            is_data = len(filled) <= len(fullest_row) and any(map(_is_value, filled))
            # A title may hold an expected name too, and more cells than the header.
            below_title = best is not None and best[0] < row and not values_seen
            if not is_data and (len(filled) > most or below_title) and keys.intersection(map(column_key, filled)):
                best, most, values_seen = (row, separator, names), len(filled), False
            fullest_row = max(fullest_row, filled, key=len)
    if best is None:
        found = f"; its fullest row has {_listed(fullest_row, 'and')}" if fullest_row else "; it is empty"
        raise InputError(f"{file} has no header with a column {_listed(expected)}{found}{hint}")
    return best


def _is_value(cell: str) -> bool:
    return cell.lower() in FLAGS or bool(re.fullmatch(_NUMBER, cell))


def _without_blanks(table: Table) -> Table:
    """Drop empty rows and nameless columns: empty ones, and a first one, which is pandas' index."""
    blank = table.cells.isna().to_numpy(copy=True)
    # Only a row that starts blank can be blank, and pandas has turned most blank cells into NaN.
    blank[:, 0] = _trimmed(table.cells.iloc[:, 0]) == ""
    for column, name in enumerate(table.names):
        if column and not name:
            table.refuse(column, ~blank[:, column], "the header has no name for it. Is there a decimal comma?")
    named = [column for column, name in enumerate(table.names) if name]
    cells = table.cells.iloc[~blank.all(axis=1), named]
    return Table(table.file, [table.names[column] for column in named], cells, table.separator)


def _trimmed(cells: pd.Series) -> pd.Series:
    return cells.astype("string").fillna("").str.strip()


def _listed(names: Iterable[str], word: str = "or") -> str:
    *others, last = [repr(name[:40]) for name in names]
    return f"{', '.join(others[:8])}{', …' * (len(others) > 8)} {word} {last}" if others else last
