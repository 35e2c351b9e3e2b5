"""Which devices pay the most for what the server gets from them? pandas alone; simfl is not needed.

python analysis/energy_by_device.py [RUN_FOLDER]
"""

import sys
from pathlib import Path

import pandas as pd


def main(folder: Path) -> None:
    spans = pd.read_parquet(folder / "spans.parquet")
    updates = pd.read_parquet(folder / "updates.parquet")

    table = spans.pivot_table("energy_j", "device", "activity", aggfunc="sum", fill_value=0, observed=True)
    table = table.loc[:, table.sum() > 0].add_suffix("_j")
    table["total_j"] = table.sum(axis=1)
    table["layers_decoded"] = updates.groupby("device")["layers_decoded"].sum()
    table["joules_per_layer"] = table["total_j"] / table["layers_decoded"]
    print(table.sort_values("joules_per_layer", ascending=False).to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "traces/sample-v1"))
