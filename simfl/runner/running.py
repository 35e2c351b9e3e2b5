"""`simfl.run` and `simfl.resume`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simfl.engine import Simulation
from simfl.errors import InputError, announce
from simfl.io.locks import sole_use
from simfl.io.storage import check_unused, home_expanded, remove_drafts
from simfl.runner.assembly import (
    POLICY_FILE,
    Progress,
    final_model,
    frequency_policy,
    make_learner_noting,
    new_manifest,
    reproducible_arithmetic,
    silent,
)
from simfl.runner.stored_run import StoredRun
from simfl.scenario import Scenario, Source
from simfl.scenario.files import path_digest
from simfl.scenario.reading import resolve, restored, source_name
from simfl.trace.devices import device_table
from simfl.trace.loading import load, run_trace
from simfl.trace.manifest import RUN_FILE, RunManifest, Totals, read_manifest, write_manifest
from simfl.trace.tables import Trace
from simfl.trace.writing import RunWriter


def run(
    scenario: Source = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Trace:
    """Simulate a preset, a TOML file or a mapping, with `overrides` such as {"radio.snr_db": 11}.

    The trace stays in memory, unless `out` names a new folder to write it to as the run goes.
    """
    resolved, notices = resolve(scenario, overrides or {})
    announce(notices)
    manifest = new_manifest(source_name(scenario), resolved, notices)
    if out is None:
        return _run_in_memory(resolved, manifest, progress)
    run_into(home_expanded(out), resolved, manifest, progress)
    return load(out)


def resume(
    folder: str | os.PathLike[str], plugins: Mapping[str, Any] | None = None, *, progress: Progress = silent
) -> Trace:
    """Finish an incomplete run. `plugins` gives again any that were passed as Python objects."""
    folder = home_expanded(folder)
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} holds no run to resume: it has no {RUN_FILE}")
    manifest = read_manifest(folder / RUN_FILE, RunManifest)
    if manifest.status != "complete":
        scenario = restored(manifest.scenario, plugins or {})
        for path, digest in manifest.inputs.items():
            if Path(path).exists() and path_digest(Path(path)) != digest:
                raise InputError(f"cannot resume {folder}: {path} has changed since the run began")
        resume_in(folder, scenario, progress)
    return load(folder)


def run_into(folder: Path, scenario: Scenario, manifest: RunManifest, progress: Progress = silent) -> None:
    check_unused(folder)
    with sole_use(folder), reproducible_arithmetic():
        check_unused(folder)
        write_manifest(folder / RUN_FILE, manifest)
        writer = RunWriter(folder, manifest)
        try:
            StoredRun(scenario, writer, progress).complete()
        except InputError:
            # With no rows to keep, leave the folder free for the corrected scenario.
            if not writer.manifest.parts:
                for name in (RUN_FILE, POLICY_FILE, "devices.parquet"):
                    (folder / name).unlink(missing_ok=True)
            raise


def resume_in(folder: Path, scenario: Scenario, progress: Progress = silent) -> None:
    with sole_use(folder), reproducible_arithmetic():
        manifest = read_manifest(folder / RUN_FILE, RunManifest)
        if manifest.status != "complete":
            remove_drafts(folder)
            StoredRun(scenario, RunWriter(folder, manifest), progress).complete()


def _run_in_memory(scenario: Scenario, manifest: RunManifest, progress: Progress) -> Trace:
    with reproducible_arithmetic():
        learner = make_learner_noting(scenario, manifest)
        simulation = Simulation(scenario, learner)
        simulation.on_round = lambda: progress("rounds", simulation.rounds, scenario.rounds)
        simulation.run(frequency_policy(scenario, learner.workload, progress))
    tables = simulation.recorder.take() | {"devices": device_table(simulation.cell)}
    model = final_model(simulation, learner)
    manifest.status, manifest.reason, manifest.has_model = "complete", simulation.reason, model is not None
    manifest.totals = Totals.model_validate(simulation.totals())
    manifest.drop_cost = simulation.cell.fleet.drop_cost
    manifest.rows = {name: len(table) for name, table in tables.items()}
    return run_trace(manifest, tables, model)
