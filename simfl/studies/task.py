"""One point of a study, as a worker runs it."""

import shutil
from pathlib import Path
from typing import NamedTuple

from simfl.errors import InputError
from simfl.runner.running import resume_in, run_into
from simfl.scenario import Scenario
from simfl.scenario.files import path_digest
from simfl.trace.manifest import RUN_FILE, RunManifest


class Task(NamedTuple):
    scenario: Scenario
    manifest: RunManifest
    folder: Path
    inputs: dict[str, str]
    """Where the scenario's files are for this worker, with the digests that they must have."""


def perform(task: Task) -> str:
    """Run the task, or finish it if it was begun. Returns why it failed, or nothing."""
    try:
        _check_inputs(task)
        if (task.folder / RUN_FILE).exists():
            resume_in(task.folder, task.scenario)
        else:
            run_into(task.folder, task.scenario, task.manifest)
        _check_inputs(task)
    except InputError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return ""


def _check_inputs(task: Task) -> None:
    """The folder is named after the files as they were at the start, so it must hold nothing made from others."""
    for path, digest in task.inputs.items():
        if path_digest(Path(path)) != digest:
            shutil.rmtree(task.folder, ignore_errors=True)
            raise InputError(f"{path} was edited while the study was running")
