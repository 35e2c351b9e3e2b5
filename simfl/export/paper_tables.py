"""A measure or a summary as a Markdown or LaTeX table, with its intervals."""

import re
from collections.abc import Sequence

import pandas as pd

from simfl.analysis.readable import TextTable, readable

_LATEX = (
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    # At the start of a row, LaTeX would read these two as options of the line break before them.
    | {"[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≤": r"$\leq$", "∞": r"$\infty$", "–": "--", "…": r"\dots{}"}
    | {"µ": r"$\mu$", "α": r"$\alpha$", "δ": r"$\delta$", "ε": r"$\varepsilon$", "λ": r"$\lambda$", "σ": r"$\sigma$"}
)


def markdown_table(table: pd.DataFrame, values: str | Sequence[str] | None = None, spread: bool = False) -> str:
    """Give a measure's `values`, or all of them, as a Markdown table. `spread` adds standard deviations."""
    return as_markdown(readable(table, values, spread))


def latex_table(table: pd.DataFrame, values: str | Sequence[str] | None = None, spread: bool = False) -> str:
    """Give the same as a LaTeX `tabular`, which needs the package `booktabs`."""
    return as_latex(readable(table, values, spread))


def as_markdown(table: TextTable, remarks: Sequence[str] = ()) -> str:
    """Give the table between its title and a paragraph for each note and remark."""
    header, *body = ([_markdown_text(cell) for cell in row] for row in _rows(table))
    rule = ["---"] * table.labels + ["---:"] * (len(header) - table.labels)
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    before, after = [_markdown_text(table.title)], map(_markdown_text, [*table.notes(), *remarks])
    return "\n\n".join(filter(None, [*before, grid, *after])) + "\n"


def as_latex(table: TextTable, remarks: Sequence[str] = ()) -> str:
    """Give the `tabular`, after comments that hold its title, notes and remarks, ready to copy into a caption."""
    header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in _rows(table))
    comments = [f"% {_latex_text(text)}" for text in (table.title, *table.notes(), *remarks) if text]
    alignment = "l" * table.labels + "r" * (table.cells.shape[1] - table.labels)
    grid = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *grid, r"\end{tabular}", ""])


def _rows(table: TextTable) -> list[list[str]]:
    return [table.cells.columns.tolist(), *table.cells.to_numpy().tolist()]


def _markdown_text(text: str) -> str:
    """Give text that Markdown shows as it is. An underscore inside a word means nothing to Markdown, so it stays."""
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex_text(text: str) -> str:
    # Two hyphens would become a dash, and one before a number is a minus sign.
    escaped = re.sub("-(?=-)", "-\0", " ".join(text.split())).translate(str.maketrans(_LATEX | {"\0": "{}"}))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)
