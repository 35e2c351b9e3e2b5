"""The commands that describe scenarios without running them: presets, show and schema."""

import json
import re
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

import simfl
from simfl.cli.options import Assignments, overrides
from simfl.errors import InputError, announce
from simfl.io.storage import home_expanded


def presets() -> None:
    """List the presets, which are the scenarios that come with simfl."""
    from simfl.scenario import PRESETS

    width = max(map(len, PRESETS))
    for name in sorted(PRESETS, key=lambda name: (name != "default", name)):
        typer.echo(f"{name:{width}}  {_first_sentence(PRESETS[name])}")
    typer.echo("\nSee one with `simfl show NAME`, and run it with `simfl run NAME`.")


def show(
    source: Annotated[
        str,
        typer.Argument(metavar="SCENARIO", help="A preset, a scenario or study file, or a run's or sweep's folder."),
    ] = "default",
    assignments: Assignments = None,
) -> None:
    """Print a scenario with every inherited value filled in, as TOML that runs the same."""
    from simfl.scenario.reading import PRESETS, read_toml
    from simfl.scenario.writing import StudyRun, scenario_toml, study_toml

    path = PRESETS.get(source.lower()) or home_expanded(source)
    if path.is_dir():
        if assignments:
            raise InputError(f"--set cannot change the stored runs in {source}")
        text = simfl.export.to_toml(simfl.load(path))
    elif path.is_file() and read_toml(path).keys() & {"sweep", "variants"}:
        from simfl.studies.plan import plan_study

        plan = plan_study(path, overrides(assignments))
        announce(plan.notices)
        text = study_toml([StudyRun(point.values, point.scenario.stored()) for point in plan.points])
    else:
        text = scenario_toml(simfl.read_scenario(source, overrides(assignments)).stored())
    # TOML is UTF-8, whatever the encoding of the terminal.
    typer.echo(text.encode(), nl=False)


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from simfl.scenario.json_schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _first_sentence(preset: Path) -> str:
    comments = takewhile(lambda line: line.startswith("#"), preset.read_text("utf-8").splitlines())
    return re.split(r"(?<=\.)(?<!et al\.) (?=[A-Z\"]|docs/)", " ".join(line.lstrip("# ") for line in comments))[0]
