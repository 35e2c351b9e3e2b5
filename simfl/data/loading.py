"""From a scenario to the samples that each device holds."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from simfl.data.dataset import FederatedData
from simfl.data.idx import find_idx_files, read_idx_files
from simfl.data.named_sets import PUBLISHED, SHIPPED_NAME, read_published, read_shipped
from simfl.data.partitions import Integers, deal_dirichlet, deal_iid, deal_shards
from simfl.data.records import Parts
from simfl.data.splitting import Prepared, prepare
from simfl.data.user_files import read_user_files
from simfl.errors import InputError
from simfl.io.categories import category_name
from simfl.randomness import generator
from simfl.scenario.draws import Draws
from simfl.scenario.files import path_digest, with_paths
from simfl.scenario.sections.data import Data

_DEALING_KEYS = {"partition", "alpha", "shards_per_device", "samples_per_device"}


def load_federated_data(settings: Data, draws: Draws, names: Sequence[int | str] | None = None) -> FederatedData:
    """Read the data set and deal it to the devices. The samples are shared between runs, and read-only.

    `names` is `devices.names`: the owner in the source that each device stands for.
    """
    paths: list[Path] = []
    for key in ("source", "test_source"):
        with_paths(f"data.{key}", getattr(settings, key), paths.append)
    prepared = _prepared(settings.model_dump_json(exclude=_DEALING_KEYS), tuple(map(path_digest, paths)))
    dataset, owners, held_out_owners, owner_names = prepared
    if owners is None:
        sizes = _sizes(settings, draws, len(dataset.train.labels))
        rows = _deal(settings, draws, dataset.train.labels, sizes)
    else:
        if names is not None:
            devices = np.append(_device_numbers(names, owner_names, settings), -1)
            owners, held_out_owners = devices[owners], None if held_out_owners is None else devices[held_out_owners]
        sizes, rows = np.bincount(owners), np.argsort(owners, kind="stable")
        if len(sizes) != draws.devices:
            raise InputError(
                f"data.device_column names {len(sizes)} devices, but devices.count is "
                f"{draws.devices}; set it to {len(sizes)}"
            )
    return FederatedData(dataset, rows, np.concatenate([[0], np.cumsum(sizes)]), held_out_owners)


@lru_cache(maxsize=2)
def _prepared(settings_json: str, contents: tuple[str, ...]) -> Prepared:
    """`contents` is only part of the cache's key, so that an edited file is read again."""
    settings = Data.model_validate_json(settings_json)
    return prepare(_read(settings), settings)


def _read(settings: Data) -> Parts:
    if settings.source == SHIPPED_NAME:
        return read_shipped()
    if settings.source in PUBLISHED:
        return read_published(settings.source)
    if not Path(settings.source).is_dir():
        return read_user_files(settings)
    return read_idx_files(find_idx_files(Path(settings.source)))


def _device_numbers(listed: Sequence[int | str], owners: tuple[str, ...], settings: Data) -> Integers:
    """The place of each of the data's devices in `devices.names`."""
    number = {category_name(name): place for place, name in enumerate(listed)}
    if len(number) < len(listed):
        raise InputError("devices.names has a name twice")
    faults = [f"lacks {name!r}" for name in owners if name not in number][:1]
    faults += [f"has {name!r}, which has no samples" for name in sorted(number.keys() - set(owners))[:1]]
    if faults:
        raise InputError(
            f"the fleet (devices.table or devices.names) does not match {settings.device_column!r} in "
            f"{settings.source}: it {' and '.join(faults)}"
        )
    return np.array([number[name] for name in owners])


def _sizes(settings: Data, draws: Draws, available: int) -> Integers:
    count = draws.devices
    if count > available:
        raise InputError(f"devices.count = {count:,} is more than the {available:,} training samples")
    if settings.samples_per_device is None:
        return (available + np.arange(count)[::-1]) // count
    sizes = draws.of(settings, "samples_per_device").astype(np.int64)
    if sizes.sum() > available:
        raise InputError(
            f"data.samples_per_device asks for {sizes.sum():,} samples on {count:,} devices, but there "
            f'are only {available:,} to train on. Lower it, or set it to "none" for an equal part of all'
        )
    return sizes


def _deal(settings: Data, draws: Draws, labels: Integers, sizes: Integers) -> Integers:
    # Shards past a device's size would be empty.
    shards = min(settings.shards_per_device, int(sizes.max()))
    deals: dict[str, Callable[..., Integers]] = {
        "iid": deal_iid,
        "dirichlet": partial(deal_dirichlet, alpha=settings.alpha),
        "shards": partial(deal_shards, shards=shards),
    }
    return deals[settings.partition](labels, sizes, generator(draws.seed, "data.partition"))
