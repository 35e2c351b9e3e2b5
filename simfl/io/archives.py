"""Named arrays in a .npz file that carries a format version and never holds a pickle."""

from pathlib import Path

import numpy as np

from simfl.errors import InputError
from simfl.io.storage import check_format_version, replacing

FORMAT_VERSION = 1


def write_arrays(file: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write the file whole or not at all."""
    with replacing(file) as draft, draft.open("wb") as stream:
        np.savez(stream, format_version=FORMAT_VERSION, **arrays)  # type: ignore[arg-type]


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """Read what `write_arrays` wrote."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            arrays = dict(archive)
        version = arrays.pop("format_version").item()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except Exception:
        raise InputError(f"{file} is damaged, or was not written by simfl") from None
    check_format_version(file, version, FORMAT_VERSION)
    return arrays
