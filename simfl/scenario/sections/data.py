"""The [data] table."""

from typing import Annotated

from simfl import limits
from simfl.scenario.keys import Count, OneOf, PerDevice, Positive, Section, Spread, key, when
from simfl.scenario.sections.model import LEARNS


class Data(Section):
    """The samples, and how they are spread over the devices."""

    source: Annotated[str, OneOf("mnist-4x4", "mnist", "fashion-mnist", path_ending="")] = key(
        "mnist-4x4", "A named set, or a folder of IDX files, or a .npz, .csv or .parquet file.", LEARNS
    )
    classes: list[int | str] | None = key(
        [0, 1, 2, 3], "Labels to keep; all if unset. Changing `source` unsets it.", LEARNS, min_length=2
    )
    partition: Annotated[str, OneOf("iid", "dirichlet", "shards")] = key(
        "dirichlet", "How samples are dealt to devices.", LEARNS
    )
    alpha: Positive = key(
        1.0, "Dirichlet concentration; smaller is less even.", LEARNS, when("data.partition", "dirichlet")
    )
    shards_per_device: Count = key(
        2, "Runs of one label per device.", LEARNS, when("data.partition", "shards")
    )
    samples_per_device: Annotated[Spread | None, PerDevice(1, limits.SAMPLES_PER_JOB, whole=True)] = key(
        128.0, "Training samples on each device; an equal part of all if unset."
    )
    evaluate_on: Annotated[str, OneOf("test", "validation")] = key(
        "test", "`validation` scores on a held-out part of the training data, for tuning.", LEARNS
    )
