"""How many layers get through at each SNR? Takes a run or a whole sweep.

python analysis/decoding_by_snr.py [FOLDER]
"""

import sys
from pathlib import Path

import pandas as pd

import simfl

STEP_DB = 3


def main(folder: Path) -> None:
    updates = simfl.load(folder).updates
    uploads = updates[updates["outcome"].isin(["delivered", "partial", "undecoded"])]
    from_db = (uploads["snr_db"] // STEP_DB * STEP_DB).astype(int).rename("faded SNR from (dB)")
    print(pd.crosstab(from_db, uploads["layers_decoded"], margins=True).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "traces/sample-v1"))
