"""The scenario or study behind a trace, as a file that repeats it."""

from simfl.analysis.runs import is_sweep
from simfl.analysis.selection import stored_scenarios
from simfl.errors import InputError
from simfl.scenario.writing import StudyRun, scenario_toml, study_toml
from simfl.trace.tables import Trace


def to_toml(trace: Trace) -> str:
    """Give TOML with which `simfl run` repeats a run, or `simfl sweep` the runs of a sweep."""
    scenarios = stored_scenarios(trace)
    if is_sweep(trace) and "runs" in trace.info:
        labels = [trace.info["runs"][run]["values"] for run in trace.runs["run"]]
        return study_toml(list(map(StudyRun, labels, scenarios)))
    if scenarios[0] is None:
        raise InputError("this trace holds no scenario")
    return scenario_toml(scenarios[0])
