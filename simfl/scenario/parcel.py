"""A scenario packed for another process, or for runs that must not share its plug-ins' state."""

import pickle
from collections.abc import Callable
from pathlib import Path

from simfl.scenario.files import with_paths
from simfl.scenario.plugin_objects import pickled
from simfl.scenario.reading import validated
from simfl.scenario.schema import Scenario


class Parcel:
    """It holds code that this program was given, and is never read from a file."""

    def __init__(self, scenario: Scenario) -> None:
        values = scenario.flat()
        self.plugins = {key: pickled(key, value) for key, value in values.items() if callable(value)}
        self._values = {key: value for key, value in values.items() if key not in self.plugins}

    def open(self, relocate: Callable[[Path], object] = str) -> Scenario:
        """The scenario, with new copies of its plug-in objects, and its files where `relocate` says."""
        values = {key: with_paths(key, value, relocate) for key, value in self._values.items()}
        return validated(values | {key: pickle.loads(code) for key, code in self.plugins.items()})
