"""The subcommands that simulate."""

import itertools
import json
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import simfl
from simfl.cli.progress import progress_bar
from simfl.cli.results import Force
from simfl.errors import InputError, announce
from simfl.io.outputs import check_free
from simfl.io.storage import check_unused, home_expanded

SUMMARISED_UPDATES = 100_000
"""A longer run is not read back unasked, so that memory stays flat to its end."""

ScenarioName = Annotated[
    str | None, typer.Argument(help="A TOML file, or a preset: default, esqfl, semi-async, or either with -tuned.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as radio.snr_db=11.")
]


def run(
    scenario: ScenarioName = None,
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the run. [default: one in traces/]")] = None,
    resume: Annotated[Path | None, typer.Option(help="Finish the incomplete run in this folder.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Cores to train on. [default: as many as pay]")] = None,
) -> None:
    """Simulate one scenario, write its trace and print a summary."""
    if resume:
        if scenario or assignments or out:
            raise InputError("--resume takes the scenario from its folder; leave out SCENARIO, --set and --out")
        with _resumable(resume), progress_bar() as progress:
            trace = simfl.resume(resume, workers=workers, progress=progress)
        _print_summary(trace, resume)
        return
    from simfl.scenario.reading import resolve, source_name

    resolved, notices = resolve(scenario or "default", _overrides(assignments))
    announce(notices)
    name = source_name(scenario or "default")
    folder = home_expanded(out) if out else _new_folder(name)
    check_unused(folder)
    from simfl.runner.assembly import new_manifest
    from simfl.runner.running import run_into

    try:
        with _resumable(folder), progress_bar() as progress:
            run_into(folder, resolved, new_manifest(name, resolved, notices), progress, workers)
    except InputError:
        if not out and not (folder / "run.json").exists():
            shutil.rmtree(folder)
        raise
    _print_summary(simfl.load(folder), folder)


def sweep(
    study: Annotated[Path, typer.Argument(help="A TOML scenario with a [sweep] table or [variants].")],
    assignments: Assignments = None,
    out: Annotated[Path | None, typer.Option(help="The study's folder. [default: traces/STUDY]")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. [default: one per core]")] = None,
    scheduler: Annotated[str | None, typer.Option(help="Address of a Dask scheduler to run on.")] = None,
) -> None:
    """Run every point of a study that its folder lacks."""
    from simfl.studies.plan import plan_study

    plan = plan_study(study, _overrides(assignments))
    announce(plan.notices)
    from simfl.studies.sweeping import run_plan

    with progress_bar() as progress:
        folder = run_plan(plan, out, workers, scheduler, progress)
    trace = simfl.load(folder)
    print(simfl.analysis.summary(trace), f"\nWritten to {folder}", sep="\n")
    raise typer.Exit(0 if trace.complete else 1)


def train_policy(
    out: Annotated[Path, typer.Option(help="The .npz file to write, for use as cpu.policy.")],
    scenario: ScenarioName = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Train a DDPG agent on a scenario's timing-only twin, and save it."""
    if out.suffix != ".npz":
        raise InputError(f"--out {out}: a policy's file name must end in .npz")
    check_free([out], force)
    resolved = simfl.read_scenario(scenario or "default", _overrides(assignments) | {"cpu.policy": "ddpg"})
    with progress_bar() as progress:
        agent = simfl.train_policy(resolved, progress=progress)
    agent.save(out, force=force)
    print(f"Written to {out}. Use it with --set {shlex.quote(f'cpu.policy={out}')}")


def plot_policy(
    policy: Annotated[Path, typer.Argument(help="A saved policy, such as a run's policy.npz.")],
    out: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg file. [default: POLICY.png]")] = None,
    force: Force = False,
) -> None:
    """Draw a saved DDPG agent's learning curve."""
    out = out or policy.with_suffix(".png")
    check_free([out], force)
    simfl.plots.save(simfl.plots.learning_curve(simfl.load_policy(policy).learning_curve), out, force=force)
    print(out)


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from simfl.scenario.json_schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    from simfl.scenario.reading import parse_assignment

    return dict(map(parse_assignment, assignments or ()))


def _new_folder(name: str) -> Path:
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = Path("traces", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot make {folder}: {error.strerror}. Name a folder with --out") from None
        break
    return folder


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    advice = f"The run is incomplete. Finish it with: simfl run --resume {shlex.quote(str(folder))}"
    try:
        yield
    except KeyboardInterrupt:
        if (folder / "run.json").exists():
            print(advice, file=sys.stderr)
        raise typer.Exit(130) from None
    except (OSError, MemoryError) as error:
        if (folder / "run.json").exists():
            error.add_note(advice)
        raise


def _print_summary(trace: Any, folder: Path) -> None:
    quoted = shlex.quote(str(folder))
    if trace.info["rows"]["updates"] <= SUMMARISED_UPDATES:
        print(simfl.analysis.summary(trace))
    else:
        totals = trace.info["totals"]
        print(f"{totals['rounds']:,} rounds in {totals['time_s']:.6g} s for {totals['energy_j']:.6g} J", end="")
        print(f"; {trace.info['reason']}. For more: simfl summary {quoted}")
    print(f"\nWritten to {folder}. Draw it with: simfl plot {quoted}")
