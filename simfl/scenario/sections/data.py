"""The [data] table."""

from typing import Annotated

from simfl import limits
from simfl.scenario.keys import Count, InputPath, OneOf, PerDevice, Positive, Section, Spread, When, key, when
from simfl.scenario.sections.model import LEARNS

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".parquet")

HAS_COLUMNS = When(
    "data.source is a table or a .npz file",
    lambda scenario: scenario.data.source.lower().endswith((*TABLE_ENDINGS, ".npz")),
)
IS_TABLE = When("data.source is a table", lambda scenario: scenario.data.source.lower().endswith(TABLE_ENDINGS))
NOT_SPLIT = When("data.test_source is unset", lambda scenario: scenario.data.test_source is None)
DEALT = When(
    "data.device_column is unset",
    lambda scenario: not (LEARNS.holds(scenario) and HAS_COLUMNS.holds(scenario) and scenario.data.device_column),
)


class Data(Section):
    """The samples, and how they are spread over the devices."""

    source: Annotated[str, OneOf("mnist-4x4", "mnist", "fashion-mnist", path_ending="")] = key(
        "mnist-4x4", "A named set, or a folder of IDX files, or a .npz, .csv or .parquet file.", LEARNS
    )
    classes: list[int | str] | None = key(
        [0, 1, 2, 3], "Labels to keep; all if unset. Changing `source` unsets a preset's.", LEARNS, min_length=2
    )
    partition: Annotated[str, OneOf("iid", "dirichlet", "shards")] = key(
        "dirichlet", "How samples are dealt to devices.", LEARNS, DEALT
    )
    alpha: Positive = key(
        1.0,
        "Dirichlet concentration of each class; smaller is less even.",
        LEARNS,
        DEALT,
        when("data.partition", "dirichlet"),
        le=1e12,
    )
    shards_per_device: Count = key(
        2,
        "Runs of the samples, sorted by label, that each device gets.",
        LEARNS,
        DEALT,
        when("data.partition", "shards"),
    )
    samples_per_device: Annotated[Spread | None, PerDevice(1, limits.SAMPLES_PER_JOB, whole=True)] = key(
        128.0, "Training samples on each device; an equal part of all if unset.", DEALT
    )
    evaluate_on: Annotated[str, OneOf("test", "validation")] = key(
        "test", "`validation` scores on a held-out part of the training data, for tuning.", LEARNS
    )
    validation_fraction: Positive = key(
        0.2, "Share of each class's training samples held out.", LEARNS, when("data.evaluate_on", "validation"), lt=1
    )
    test_source: Annotated[str | None, InputPath()] = key(
        None, "A file of test samples, laid out like `source`.", LEARNS, HAS_COLUMNS
    )
    test_fraction: Positive = key(
        0.2, "Share of each class kept for testing, if the file has no test part.", LEARNS, HAS_COLUMNS, NOT_SPLIT, lt=1
    )
    label_column: str | None = key(
        None, "The column or array of labels, unless named label, target, class or y.", LEARNS, HAS_COLUMNS
    )
    device_column: str | None = key(
        None, "The column or array that says whose sample it is, for a natural partition.", LEARNS, HAS_COLUMNS
    )
    ignore_columns: list[str] = key([], "Columns that are not features, such as an ID.", LEARNS, IS_TABLE)
    scaling: Annotated[str, OneOf("auto", "minmax", "standard", "none")] = key(
        "auto",
        "Each feature to [0, 1], or to mean 0 and deviation 1. `auto` divides images of bytes by 255, and is "
        "otherwise `minmax`.",
        LEARNS,
    )
    components: Count | None = key(None, "Keep this many principal components as the features, scaled again.", LEARNS)
