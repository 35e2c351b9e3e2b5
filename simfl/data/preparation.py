"""From what a source holds to a data set: choose classes, hold samples out, and scale."""

import warnings
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset, Samples
from simfl.data.features import prepare_features
from simfl.data.partitions import Integers
from simfl.data.records import Parts
from simfl.errors import InputError, Notice, suggest
from simfl.io.categories import NO_VALUE, categories, category_name
from simfl.randomness import generator
from simfl.scenario.sections.data import Data


class Prepared(NamedTuple):
    """A data set and, if its file names them, the device that owns each training sample, and the names."""

    dataset: Dataset
    owners: Integers | None
    owner_names: tuple[str, ...] = ()


def prepare(parts: Parts, settings: Data) -> Prepared:
    """The data set that `settings` ask for. It does not depend on the seed, so all runs share a test set."""
    train, test = parts
    if test is not None and test.features.shape[1] != train.features.shape[1]:
        raise InputError(
            f"{settings.source}: training samples have {train.features.shape[1]} features, "
            f"but test samples have {test.features.shape[1]}"
        )
    class_names, labels = _classes(np.concatenate([part.labels for part in parts if part]), settings)
    labels, test_labels = np.split(labels, [len(train.labels)])
    owner_names, owners = ([], None) if train.owners is None else categories(train.owners)

    rows = np.flatnonzero(labels >= 0)
    if test is None:
        rows, held_rows = _split(rows, labels, owners, settings.test_fraction, "test")
    if settings.evaluate_on == "validation":
        rows, held_rows = _split(rows, labels, owners, settings.validation_fraction, "validation")
    if test is not None and settings.evaluate_on == "test":
        held_features, held_labels = test.features[test_labels >= 0], test_labels[test_labels >= 0]
    else:
        held_features, held_labels = train.features[held_rows], labels[held_rows]

    if not len(held_labels):
        raise InputError(f"{settings.source} has too few samples to leave any for the {settings.evaluate_on} set")
    if len(untrained := np.flatnonzero(np.bincount(labels[rows], minlength=len(class_names)) == 0)):
        raise InputError(f"{settings.source}: class {class_names[untrained[0]]!r} has no training samples")
    kept = train.features if len(rows) == len(labels) else train.features[rows]
    features = prepare_features((kept, held_features), settings.scaling, settings.components)
    dataset = Dataset(_frozen(features[0], labels[rows]), _frozen(features[1], held_labels), tuple(class_names))
    if owners is None:
        return Prepared(dataset, None)
    present, owners = np.unique(owners[rows], return_inverse=True)
    return Prepared(dataset, owners, tuple(owner_names[owner] for owner in present))


def _classes(given: NDArray[np.generic], settings: Data) -> tuple[list[str], Integers]:
    """The names of the chosen classes, and each sample's place among them, or −1 if it is left out."""
    names, labels = categories(given)
    if settings.classes is None:
        if missing := [name for name in names if name.lower() in NO_VALUE]:
            raise InputError(
                f"{settings.source}: the label {missing[0]!r} looks like a missing value. List the classes in "
                "data.classes: without it to leave those samples out, or with it if it is a class"
            )
        if not 2 <= len(names) <= max(2, len(labels) // 2):
            raise InputError(
                f"{settings.source} has {len(names)} different labels in {len(labels)} samples. A classifier "
                "needs at least two classes, each of several samples; check data.label_column"
            )
        if alike := [pair for pair in pairwise(names) if pair[0].casefold() == pair[1].casefold()]:
            raise InputError(
                f"{settings.source} has the labels {alike[0][0]!r} and {alike[0][1]!r}. Spell them alike or, "
                "if they are different classes, list the classes in data.classes"
            )
        if (counts := np.bincount(labels)).min() == 1:
            lone = names[counts.argmin()]
            warnings.warn(f"{settings.source}: only one sample has the label {lone!r}", Notice, stacklevel=2)
        return names, labels
    chosen = [category_name(label) for label in settings.classes]
    places = np.full(len(names), -1)
    for place, name in enumerate(chosen):
        if name not in names:
            raise InputError(f"data.classes: {settings.source} has no label {name!r}. {suggest(name, names)}")
        if name in chosen[:place]:
            raise InputError(f"data.classes names {name!r} twice")
        places[names.index(name)] = place
    return chosen, places[labels]


def _split(
    rows: Integers, labels: Integers, owners: Integers | None, fraction: float, purpose: str
) -> tuple[Integers, Integers]:
    """The rows kept and those held out, a share of each class. Every class and owner keeps a sample."""
    shuffled = generator(0, f"data.{purpose}").permutation(rows)
    candidates = shuffled
    if owners is not None:
        candidates = np.delete(shuffled, np.unique(owners[shuffled], return_index=True)[1])
    held = np.zeros(len(labels), dtype=bool)
    for label, count in enumerate(np.bincount(labels[rows])):
        held[candidates[labels[candidates] == label][: min(round(fraction * count), count - 1)]] = True
    return rows[~held[rows]], np.flatnonzero(held)


def _frozen(features: NDArray[np.float32], labels: Integers) -> Samples:
    """Read-only, because later runs in this process get the same arrays."""
    features.flags.writeable = labels.flags.writeable = False
    return Samples(features, labels)
