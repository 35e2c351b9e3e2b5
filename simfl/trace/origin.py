"""What a trace remembers of a run beside its tables, so that it can rebuild the run's model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simfl.plugins import holds_objects

MODEL_KEYS = ("model.", "qpu.")


@dataclass
class Origin:
    """A run's folder, if it is part of a sweep, and the model's plug-ins that were given as Python objects."""

    folder: Path | None = None
    objects: dict[str, Any] = field(default_factory=dict)

    def keep_objects(self, values: Mapping[str, Any]) -> None:
        """Take the objects from a scenario's dotted values."""
        self.objects = {
            key: value for key, value in values.items() if key.startswith(MODEL_KEYS) and holds_objects(value)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the objects behind, so that a trace pickles even if its model was a lambda."""
        return Origin, (self.folder,)
