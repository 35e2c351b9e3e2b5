"""Names and numbers as people read them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

_PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def value_text(value: Any) -> str:
    """One value of a swept key."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "none"
    if pd.api.types.is_bool(value):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def point_labels(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """A name for each row from its keys, such as "esqnn, radio.snr_db = 17"."""
    parts = [
        [value_text(value) if key == "variant" else f"{key} = {value_text(value)}" for value in table[key]]
        for key in keys
    ]
    return [", ".join(part[row] for part in parts) for row in range(len(table))]


def quantity(value: float, unit: str, half_width: float = math.nan) -> str:
    """Three significant figures, such as "1.25 ± 0.08 kJ". There are no kiloseconds."""
    if not math.isfinite(value):
        return "never" if value == math.inf else "–"
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}")))) if value else 0
    thousands = min(max(magnitude // 3, -4), 0 if unit == "s" else 4)
    decimals = max(0, 2 - magnitude + 3 * thousands) if value else 0
    numbers = [number / 1000**thousands for number in (value, half_width) if math.isfinite(number)]
    return " ± ".join(f"{number:,.{decimals}f}" for number in numbers) + f" {_PREFIXES[thousands]}{unit}"


def percent(share: float, half_width: float = math.nan) -> str:
    """A share of 0 to 1, such as "71.2%" or "71.2 ± 1.4%"."""
    if not math.isfinite(share):
        return "–"
    return " ± ".join(f"{100 * part:.1f}" for part in (share, half_width) if math.isfinite(part)) + "%"


def rate(row: Any) -> str:
    """A decoding rate with both ends of its interval, which is not symmetric."""
    interval = f" (95% interval {100 * row.rate_low:.1f} to {100 * row.rate_high:.1f})"
    return percent(row.rate) + (interval if math.isfinite(row.rate) else "")


def number(value: float, half_width: float = math.nan) -> str:
    """A plain number, such as "1,000" or "0.857 ± 0.012"."""
    if not math.isfinite(value):
        return quantity(value, "")
    whole = value == round(value) and not half_width > 0
    decimals = 0 if whole else max(0, 2 - math.floor(math.log10(abs(value) or 1)))
    return " ± ".join(f"{part:,.{decimals}f}" for part in (value, half_width) if math.isfinite(part))


def with_intervals(table: pd.DataFrame, value: str, write: Callable[..., str]) -> pd.Series:
    """A measure's column as text, each mean ± half its interval where it has one."""
    low, high = table.reindex(columns=[f"{value}_low", f"{value}_high"]).to_numpy(float).T
    texts = [write(mean, half_width=half) for mean, half in zip(table[value], (high - low) / 2, strict=True)]
    return pd.Series(texts, table.index, object)
