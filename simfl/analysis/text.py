"""A run or a sweep in a few lines."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from simfl.analysis.accuracy import final_accuracy
from simfl.analysis.jobs import ENDED, decoding_rates, latency, outcomes
from simfl.analysis.labels import percent, point_labels, quantity, rate, value_text, with_intervals
from simfl.analysis.resources import energy, totals
from simfl.analysis.runs import is_sweep, point_keys, positions, setting, states
from simfl.analysis.statistics import distinguishing, group_numbers
from simfl.trace.tables import Trace

MOST_POINTS = 60
MOST_TROUBLES = 10
_ENERGY_KINDS = {"compute": "compute", "qpu": "QPU", "upload": "radio", "download": "radio"}


def summary(trace: Trace) -> str:
    """The text that `simfl run` and `simfl sweep` print."""
    if is_sweep(trace):
        table = sweep_table(trace)
        lines = [headline(trace), "", *_aligned(table.head(MOST_POINTS))]
        if len(table) > MOST_POINTS:
            lines.append(f"… and {len(table) - MOST_POINTS:,} more points; `simfl report` lists them all.")
        if any("±" in line for line in lines[2:]):
            lines.append("Means over seeds ± half the 95% interval.")
    else:
        facts = run_facts(trace)
        width = max((len(name) for name, _ in facts), default=0)
        lines = [headline(trace), "", *(f"{name:{width}}  {text}" for name, text in facts)]
    remarks = cautions(trace)
    return "\n".join([*lines, *([""] if remarks else []), *remarks])


def headline(trace: Trace) -> str:
    """The name, and how the run or the runs ended."""
    name, state = trace.info.get("name", "run"), states(trace)
    if is_sweep(trace):
        points = len(set(group_numbers(trace.runs, point_keys(trace))))
        counts = ", ".join(f"{number:,} {kind}" for kind, number in pd.Series(state).value_counts().items())
        return f"{name}: {_counted(len(state), 'run')} at {_counted(points, 'point')} ({counts})"
    ended, planned = np.nan_to_num(setting(trace, "rounds")[0]), setting(trace, "planned_rounds")[0]
    shown = state[0] if state[0] == "complete" else state[0].upper()
    return f"{name}: {shown} after {ended:,.0f} of {planned:,.0f} rounds"


def run_facts(trace: Trace) -> list[tuple[str, str]]:
    """The main figures of a single run, each with its name."""
    facts = [("Accuracy", _accuracy(trace)), ("Simulated time", quantity(setting(trace, "time_s")[0], "s"))]
    if len(trace.updates):
        facts += [("Energy", _energy(trace)), ("Sent", quantity(trace.updates["bits"].sum(), "bit"))]
        facts += _job_facts(trace)
    reason = trace.runs["reason"].iloc[0]
    return facts + ([("Ended", reason)] if isinstance(reason, str) and reason else [])


def sweep_table(trace: Trace) -> pd.DataFrame:
    """One row of text per point: means over its complete runs, ± half the 95% interval."""
    keys, spent = point_keys(trace), totals(trace)
    shown = distinguishing(spent, keys)
    table = pd.DataFrame({key: [value_text(value) for value in spent[key]] for key in shown}, spent.index)
    table["runs"] = [
        f"{runs} of {runs + left_out}" if left_out else str(runs)
        for runs, left_out in zip(spent["runs"], spent["left_out"], strict=True)
    ]
    accuracy = final_accuracy(trace)
    point = group_numbers(accuracy, keys)
    for depth, rows in accuracy.assign(point=point).set_index("point").groupby("depth"):
        name = "accuracy" if accuracy["depth"].nunique() == 1 else f"accuracy, depth {depth}"
        table[name] = with_intervals(rows, "accuracy", percent)
    for name, value, unit in (("time", "time_s", "s"), ("energy", "energy_j", "J"), ("sent", "bits", "bit")):
        table[name] = with_intervals(spent, value, partial(quantity, unit=unit))
    return table.fillna("–")


def cautions(trace: Trace) -> list[str]:
    """What a reader must know before trusting the figures."""
    if is_sweep(trace):
        return list(_sweep_cautions(trace))
    remarks = []
    if states(trace)[0] == "incomplete":
        remarks.append("The run is incomplete: these figures cover only what was written before it stopped.")
    if states(trace)[0] == "diverged":
        remarks.append("Training diverged, so there is no final accuracy. Try a smaller learning rate.")
    if not trace.updates["outcome"].isin(ENDED).any():
        return remarks
    deepest = trace.updates["layers_decoded"].max()
    if not deepest:
        remarks.append("Nothing was decoded: no update reached the server, and the model is as it started.")
    elif deepest < decoding_rates(trace)["layer"].max():
        remarks.append(f"No layer past layer {deepest} was ever decoded, so those are as they started.")
    return remarks


def _sweep_cautions(trace: Trace) -> Iterator[str]:
    state = states(trace)
    labels = point_labels(trace.runs, trace.keys)
    short = (state == "complete") & (setting(trace, "rounds") < setting(trace, "planned_rounds"))
    merged = np.bincount(positions(trace, trace.merges), minlength=len(state)) > 0
    for chosen, heading in (
        (state != "complete", "Left out of the means:"),
        (short, "In the means, but ended before their last round:"),
        ((state == "complete") & ~merged, "In the means, but nothing was decoded and merged:"),
    ):
        found = np.flatnonzero(chosen)
        if len(found):
            yield heading
        for position in found[:MOST_TROUBLES]:
            run = trace.runs.iloc[position]
            reason = " ".join(run["reason"].split()) if isinstance(run["reason"], str) else ""
            prefix = "" if state[position] == "complete" or reason.startswith(state[position]) else state[position]
            yield f"  run {run['run']} ({labels[position]}): {': '.join(filter(None, [prefix, reason]))}"
        if len(found) > MOST_TROUBLES:
            yield f"  … and {len(found) - MOST_TROUBLES:,} more, in the `runs` table."


def _accuracy(trace: Trace) -> str:
    evaluations, state = trace.evaluations, states(trace)[0]
    if evaluations.empty:
        return "not evaluated" + (" (timing only)" if state == "complete" else "")
    last = evaluations.drop_duplicates("depth", keep="last").sort_values("depth")
    scores = ", ".join(
        percent(row.accuracy) + (f" at depth {row.depth}" if len(last) > 1 else "") for row in last.itertuples()
    )
    return scores if state == "complete" else f"none final; last seen in round {last['round'].max()}: {scores}"


def _energy(trace: Trace) -> str:
    table = energy(trace)
    kinds = [_ENERGY_KINDS.get(activity, "idle") for activity in table["activity"]]
    spent = {"compute": 0.0, "radio": 0.0} | table["energy_j"].groupby(np.array(kinds)).sum().to_dict()
    parts = ", ".join(f"{kind} {quantity(joules, 'J')}" for kind, joules in spent.items())
    return f"{quantity(sum(spent.values()), 'J')}: {parts}"


def _job_facts(trace: Trace) -> Iterator[tuple[str, str]]:
    times = latency(trace).iloc[0]
    if times["runs"]:
        yield ("Latency", ", ".join(f"{p} {quantity(times[f'{p}_s'], 's')}" for p in ("p50", "p95", "p99", "max")))
    yield "Jobs", ", ".join(f"{row.jobs:,.0f} {row.outcome}" for row in outcomes(trace).itertuples())
    for row in decoding_rates(trace).itertuples():
        theory = f", theory {percent(row.theory)}" if np.isfinite(row.theory) else ""
        yield f"Layer {row.layer} decoded", rate(row) + theory


def _aligned(table: pd.DataFrame) -> list[str]:
    rows = [table.columns.tolist(), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
