"""Puts the page together."""

import base64
import io
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from simfl import __version__
from simfl.analysis import text
from simfl.analysis.runs import is_sweep, point_keys
from simfl.analysis.statistics import group_numbers
from simfl.io.outputs import check_free, writing
from simfl.plots import style
from simfl.plots.gallery import PICTURES
from simfl.report.tables import measure_tables, scenario_table
from simfl.report.timelines import timelines
from simfl.trace.tables import Trace

MOST_LINES = 16


def write_report(
    trace: Trace, path: str | PathLike[str], target: float | None = None, start_s: float = 0.0, force: bool = False
) -> Path:
    """Write the summary, a zoomable timeline, pictures, tables and the scenario.

    `target` adds what it took to reach that accuracy. The timeline begins at `start_s`, which matters for a
    run with more spans than a page can hold.
    """
    check_free([Path(path)], force)
    sweep = is_sweep(trace)
    crowded = len(set(group_numbers(trace.runs, point_keys(trace)))) > MOST_LINES
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simfl", "report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("page.html").render(
        name=trace.info.get("name", "simfl"),
        headline=text.headline(trace),
        cautions=[*text.cautions(trace), *trace.info.get("notices", [])],
        overview=text.sweep_table(trace) if sweep else pd.DataFrame(text.run_facts(trace)),
        sweep=sweep,
        tables=list(measure_tables(trace, target)),
        timelines=timelines(trace, start_s),
        crowded=crowded,
        pictures=list(_pictures(trace, crowded)),
        scenario=scenario_table(trace),
        versions={"simfl": __version__} | trace.info.get("versions", {}),
    )
    with writing(Path(path), force) as draft:
        draft.write_text(page, encoding="utf-8")
    return Path(path)


def _pictures(trace: Trace, crowded: bool) -> Iterator[dict[str, Any]]:
    for name, picture in PICTURES.items():
        of_one_run = "run" in picture.options
        unwanted = name == "timeline" or (of_one_run and is_sweep(trace)) or (crowded and name != "final")
        if unwanted or not picture.possible(trace):
            continue
        image, figure = io.BytesIO(), picture.figure(trace)
        figure.savefig(image, format="png", dpi=144)
        png = base64.b64encode(image.getvalue()).decode()
        yield {"caption": picture.caption, "png": png, "wide": figure.get_figwidth() > 1.5 * style.SIZE[0]}
