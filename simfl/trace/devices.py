"""The `devices` table."""

import numpy as np
import pandas as pd

from simfl.cell.state import Cell
from simfl.trace.columns import CLASS_COUNT


def device_table(cell: Cell) -> pd.DataFrame:
    fleet, channel = cell.fleet, cell.channel
    columns = {
        "device": np.arange(len(fleet.samples)),
        "samples": fleet.samples.astype(np.int64),
        "heterogeneity": fleet.heterogeneity,
        "cycles_per_sample": fleet.cycles_per_sample,
        "min_frequency_hz": fleet.min_frequency_hz,
        "max_frequency_hz": fleet.max_frequency_hz,
        "capacitance": fleet.capacitance,
        "power_w": channel.power_w,
        "mean_snr_db": channel.nominal_snr_db(),
        "shadowing_db": channel.shadowing_db,
        "battery_j": fleet.battery_j,
        "idle_power_w": fleet.idle_power_w,
    }
    classes = {CLASS_COUNT.format(name=name): counts for name, counts in fleet.class_counts.items()}
    return pd.DataFrame(columns | classes)
