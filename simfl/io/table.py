"""A user's table once it is read: its columns as text or numbers, with errors that name the cell."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.io.categories import NO_VALUE
from simfl.io.table_header import NUMBER, column_key, listed

_MAYBE_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


@dataclass(frozen=True)
class Table:
    """A table whose columns are addressed by position. `cells` is indexed by a spreadsheet's row numbers."""

    file: Path
    names: list[str]
    cells: pd.DataFrame
    separator: str = ","

    @cached_property
    def keys(self) -> list[str]:
        """The columns' names without letter case or punctuation, by which they are found."""
        return [column_key(name) for name in self.names]

    def find(self, *names: str) -> int | None:
        """Find the column with the first of these names that the table has."""
        for wanted in map(column_key, names):
            if self.keys.count(wanted) > 1:
                raise InputError(f"{self.file} has more than one column named {wanted!r}")
            if wanted in self.keys:
                return self.keys.index(wanted)
        return None

    def require(self, *names: str) -> int:
        """Find a column that must be there."""
        if (column := self.find(*names)) is None:
            raise InputError(f"{self.file} has no column {listed(names)}; it has {listed(self.names, 'and')}")
        return column

    def text(self, column: int) -> NDArray[np.str_]:
        """Read a column in which no cell may be empty. A number's decimal comma becomes a point."""
        cells = trimmed(self.cells.iloc[:, column])
        self.refuse(column, cells == "", "a value is needed")
        if self.separator != "," and (decimal := cells.str.fullmatch("-?[0-9]+,[0-9]+")).any():
            cells = cells.mask(decimal, cells.str.replace(",", "."))
        return cells.to_numpy(dtype=str)

    def distinct(self, column: int) -> tuple[pd.Series, NDArray[np.intp]]:
        """Give the different cells of a column as text, and the place of each row's cell among them."""
        codes, cells = pd.factorize(self.cells.iloc[:, column], use_na_sentinel=False)
        return trimmed(pd.Series(cells)), codes

    def holds_numbers(self, column: int) -> bool:
        """Tell whether the column starts with a number."""
        return bool(trimmed(self.cells.iloc[:1, column]).str.fullmatch(NUMBER).all())

    def numbers(self, column: int, *, gaps: bool = False, hint: str = "") -> NDArray[np.float64]:
        """Read a column of finite numbers. With `gaps`, a cell that is empty, "-", "n/a" or the like is NaN."""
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
            [cell] = trimmed(self.cells.iloc[place : place + 1, column])
            raise InputError(
                f"{self.file}, row {self.cells.index[place]}, column {self.names[column]!r} "
                f"{f'holds {cell[:60]!r}' if cell else 'is empty'}: {cause}"
            )

    def _parsed(self, column: int, hint: str) -> NDArray[np.float64]:
        """Turn a column of text into numbers, refusing any that could be read in two ways."""
        text, codes = self.distinct(column)
        text = text.str.replace("−", "-")
        present = ~text.str.lower().isin(NO_VALUE)

        def refuse(faulty: pd.Series, cause: str) -> None:
            self.refuse(column, faulty.to_numpy(dtype=bool)[codes], cause)

        refuse(
            present & ~text.str.fullmatch(NUMBER),
            f"a plain number is needed, with no unit or thousands separator{hint}",
        )
        if self.separator == ",":
            refuse(text.str.contains(","), "a comma-separated file needs decimal points, and no thousands separators")
        if (doubtful := text.str.fullmatch(_MAYBE_THOUSANDS)).any():
            refuse(
                doubtful & (text.str[-4:-3] != self._decimal_mark),
                "this could be a decimal or a thousands separator. Remove it, or add a fourth decimal",
            )
        return text.where(present, "nan").str.replace(",", ".").to_numpy(dtype=object).astype(float)[codes]

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that the file's unambiguous numbers use; empty if they use both, or if nothing tells."""
        if self.separator == ",":
            return "."
        text = trimmed(pd.concat([cells.drop_duplicates() for _, cells in self.cells.items()]))
        clear = text[text.str.fullmatch(NUMBER) & ~text.str.fullmatch(_MAYBE_THOUSANDS)]
        marks = [mark for mark in ".," if clear.str.contains(mark, regex=False).any()]
        return marks[0] if len(marks) == 1 else ""


def trimmed(cells: pd.Series) -> pd.Series:
    """Give cells as text without the spaces around it. A missing cell is empty."""
    return cells.astype("string").fillna("").str.strip()
