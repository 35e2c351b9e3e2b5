"""Tasks on a Dask cluster that shares no disk with this machine. Files travel there and back as bytes."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simfl.errors import InputError
from simfl.scenario.files import code_digest, with_paths
from simfl.scenario.reading import validated
from simfl.storage import replacing
from simfl.studies.task import Task, perform
from simfl.trace.manifest import RUN_FILE, RunManifest

Files = dict[str, bytes]
"""A folder's files by name; a single file has the name ""."""

# Thread limits and torch's generator belong to the whole process.
_one_run_at_a_time = threading.Lock()


def run_on_cluster(tasks: list[Task], scheduler: str) -> Iterator[tuple[Task, str]]:
    """Each task as it ends, with its error."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask: install simfl's `dask` extra") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {failure}") from None
    with client:
        # Unlike scattered data, a task's result is made again if the worker that held it dies.
        paths = {path for task in tasks for path in task.inputs}
        inputs = {path: client.submit(dict, _read(Path(path)), pure=False) for path in paths}
        futures = {
            client.submit(
                _perform_remotely,
                _Parcel(task),
                {path: inputs[path] for path in task.inputs},
                pure=False,
            ): task
            for task in tasks
        }
        for future in as_completed(list(futures), loop=client.loop):
            task = futures.pop(future)
            try:
                error, files = future.result()
            except Exception as failure:
                error, files = f"{type(failure).__name__}: {failure}", {}
            future.release()
            _store(files, task.folder)
            yield task, error


class _Parcel:
    """Keeps Dask from looking inside the task for tuples to call."""

    def __init__(self, task: Task) -> None:
        self.values: dict[str, Any] = task.scenario.flat()
        self.manifest: RunManifest = task.manifest
        self.code = code_digest()


def _perform_remotely(parcel: _Parcel, inputs: dict[str, Files]) -> tuple[str, Files]:
    if parcel.code != code_digest():
        return "the worker has another version of simfl than this machine", {}
    with _one_run_at_a_time, tempfile.TemporaryDirectory(prefix="simfl-") as scratch:
        copies = {path: Path(scratch, str(number), Path(path).name) for number, path in enumerate(inputs)}
        for path, files in inputs.items():
            for name, content in files.items():
                (copies[path] / name).parent.mkdir(parents=True, exist_ok=True)
                (copies[path] / name).write_bytes(content)
        values = {
            key: with_paths(key, value, lambda path: copies[str(path)])
            for key, value in parcel.values.items()
        }
        digests = {str(copies[path]): digest for path, digest in parcel.manifest.inputs.items()}
        task = Task(validated(values), parcel.manifest, Path(scratch, "run"), digests)
        error = perform(task)
        for path, copy in copies.items():
            error = error.replace(str(copy), path)
        return error, {} if error else _read(task.folder)


def _read(path: Path) -> Files:
    if path.is_dir():
        return {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}
    return {"": path.read_bytes()}


def _store(files: Files, folder: Path) -> None:
    if not files:
        return
    # Whatever is there is an unfinished try at this same run.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name in sorted(files, key=lambda name: name == RUN_FILE):
        with replacing(folder / Path(name).name) as draft:
            draft.write_bytes(files[name])
