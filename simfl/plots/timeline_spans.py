"""What a timeline shows, for the picture and the report's page alike: kinds of span, and marks for lost jobs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from simfl.analysis.jobs import DROPPED
from simfl.plots import style
from simfl.trace.tables import Trace

FREQUENCY_COLOURS = LinearSegmentedColormap.from_list("frequency", ["#B5DCF4", style.BLUE, "#06365C"])
KIND_COLOURS = {name: colour for name, colour in style.ACTIVITY_COLOURS.items() if name not in ("decode", "idle")} | {
    "download failed": "#8F8400",
    "layer decoded": style.GREEN,
    "layer failed": "#9E1B00",
    "decode cut off": "#A8D5C6",
    "away": "#F1E3EC",
}
RETRANSMISSION_COLOUR = "#5C3A00"
_RADIO_FACTS = {"cell": 0, "retransmissions": np.nan, "transport_blocks": np.nan}
_KINDS_BY_RESULT = {
    ("download", "failed"): "download failed",
    ("decode", "done"): "layer decoded",
    ("decode", "failed"): "layer failed",
    ("decode", "cut"): "decode cut off",
}


class Mark(NamedTuple):
    """How the end of a lost job is shown: a matplotlib marker, its colour, and the words in the legend."""

    marker: str
    colour: str
    words: str


_MARKS = {
    "undecoded": Mark("X", style.BLACK, "nothing decoded"),
    "outage": Mark("o", "#777777", "outage: did not send"),
    "late": Mark("D", style.VERMILION, "missed the deadline"),
    "battery": Mark("s", style.YELLOW, "battery empty"),
    "offline": Mark("^", style.PURPLE, "device left"),
    "unreached": Mark("v", style.SKY, "download never arrived"),
}
LOSS_MARKS = {outcome: _MARKS.get(outcome, Mark("*", style.BLACK, outcome)) for outcome in DROPPED}


def drawn_spans(run: Trace) -> pd.DataFrame:
    """Give absences and then jobs' spans, each with a `kind` from `KIND_COLOURS` and facts of its job."""
    spans = run.spans[run.spans["activity"] != "idle"]
    kinds = pd.Index(KIND_COLOURS)
    groups = spans.groupby(["activity", "result"], observed=True)
    names = [_KINDS_BY_RESULT.get((activity, result), activity) for activity, result in groups.size().index]
    kind = kinds.get_indexer(names)[groups.ngroup()]
    facts = job_facts(run).set_index("update").reindex(spans["update"])[["frequency_hz", *_RADIO_FACTS]]
    jobs = spans.drop(columns=["activity", "result"]).assign(kind=kind, **facts.set_axis(spans.index))
    away = run.absences.assign(update=-1, layer=0, decoder=-1, energy_j=0.0, kind=kinds.get_loc("away"))
    away["end_s"] = away["end_s"].clip(upper=run.spans["end_s"].max())
    rows = pd.concat([away[away["end_s"] > away["start_s"]], jobs], ignore_index=True)
    return rows.assign(kind=pd.Categorical.from_codes(rows["kind"], kinds))


def job_facts(run: Trace) -> pd.DataFrame:
    """Give the table `updates`, with the radio's columns also for a run that was stored before they existed."""
    return run.updates.assign(**{name: value for name, value in _RADIO_FACTS.items() if name not in run.updates})


def retransmissions(run: Trace) -> pd.DataFrame:
    """Give the `device`, `start_s` and `end_s` of each slot with a retransmission, if the run recorded its blocks."""
    return run.blocks.loc[run.blocks["attempt"] > 1, ["device", "start_s", "end_s"]].drop_duplicates()


def merge_times(run: Trace) -> pd.DataFrame:
    """Give the `time_s` of each merge, and whether it was `in_cloud`, above the edge servers."""
    return run.merges[["time_s"]].assign(in_cloud=run.merges.get("server", 0) < 0)


def round_starts(run: Trace) -> pd.Series:
    """Give the time at which each round first dispatched a job."""
    return run.updates.groupby("round")["start_s"].min()
