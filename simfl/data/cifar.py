"""CIFAR-10's binary version, as its archive or unpacked. The Python version is pickled, and so is never read."""

import tarfile
import zlib
from pathlib import Path

import numpy as np

from simfl.data.records import Parts, Records
from simfl.errors import InputError
from simfl.io.folders import CIFAR_FOLDER

ARCHIVE_NAME = "cifar-10-binary.tar.gz"
BATCH_NAMES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")

_SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + 3 * 32 * 32
_BATCH_BYTES = 10_000 * _RECORD_BYTES


def find_cifar(folder: Path) -> Path | None:
    """Find the folder of batches, or the archive, in a folder."""
    unpacked = (place for place in (folder, folder / CIFAR_FOLDER) if (place / BATCH_NAMES[0]).is_file())
    return next(unpacked, folder / ARCHIVE_NAME if (folder / ARCHIVE_NAME).is_file() else None)


def read_cifar(path: Path) -> Parts:
    """Read the archive, or a folder of its batches."""
    try:
        batches = _unpacked(path) if path.is_dir() else _packed(path)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"cannot read {path} as CIFAR-10: {error}") from None
    for name in BATCH_NAMES:
        if name not in batches:
            raise InputError(f"{path} has no {name}. It must be the binary version of CIFAR-10, {ARCHIVE_NAME}")
        content = batches[name]
        if not 0 < len(content) <= _BATCH_BYTES or len(content) % _RECORD_BYTES or max(content[::_RECORD_BYTES]) > 9:
            raise InputError(f"{path}: {name} is damaged. It must hold records of a label and 3,072 bytes")
    *training, test = (batches[name] for name in BATCH_NAMES)
    return Parts(_records(b"".join(training)), _records(test))


def _unpacked(folder: Path) -> dict[str, bytes]:
    batches = {}
    for file in folder.iterdir():
        if file.name in BATCH_NAMES:
            with file.open("rb") as stream:
                batches[file.name] = stream.read(_BATCH_BYTES + 1)
    return batches


def _packed(file: Path) -> dict[str, bytes]:
    batches = {}
    with tarfile.open(file) as archive:
        for member in archive:
            name = Path(member.name).name
            if name in BATCH_NAMES and member.isfile() and (stream := archive.extractfile(member)):
                batches[name] = stream.read(_BATCH_BYTES + 1)
    return batches


def _records(content: bytes) -> Records:
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    return Records(records[:, 1:].reshape(-1, *_SHAPE), records[:, 0])
