"""Reading back the scenario that a run stored, which may be older than some of today's keys."""

from collections.abc import Mapping
from typing import Any

from simfl.errors import InputError
from simfl.plugins import holds_objects, named
from simfl.scenario.files import FILE_KEYS
from simfl.scenario.reading import validated
from simfl.scenario.schema import ALTERNATIVES, KEYS, SECTIONS, Scenario, default_values


def stored_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Give by dotted key what `Scenario.stored` wrote, and what a run meant by lacking a newer key."""
    values = {name: value for name, value in stored.items() if name not in SECTIONS}
    values |= {f"{table}.{leaf}": value for table in SECTIONS for leaf, value in stored.get(table, {}).items()}
    return values if "data.mean_mix" in values else values | _meant_in_format_1(values)


def _meant_in_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Give the settings that format 1 left unsaid, where today's defaults differ."""
    meant: dict[str, Any] = {"data.mean_mix": "equal"}
    optimizer = values.get("server.optimizer")
    if values.get("server.learning_rate") is None and (
        optimizer != "sgd" or values["server.aggregation"] == "buffered"
    ):
        meant["server.learning_rate"] = 0.01 if optimizer == "adam" else 1.0
    return meant


def restored(stored: Mapping[str, Any], plugins: Mapping[str, Any]) -> Scenario:
    """Give the stored scenario. `plugins` holds again the Python objects that it could only name."""
    # An alternative that is newer than the run must not replace the one that it used.
    values = default_values() | {name: None for group in ALTERNATIVES for name in group}
    values |= {name: value for name, value in stored_values(stored).items() if name in KEYS}
    for name, value in values.items():
        if name in FILE_KEYS and names_an_object(value):
            if named(plugins.get(name)) != value:
                raise InputError(
                    f"{name} was the Python object {value}; pass it again: simfl.resume(folder, {{{name!r}: ...}})"
                )
            values[name] = plugins[name]
    for name in plugins:
        if not holds_objects(values.get(name)):
            raise InputError(f"{name} was not a Python object in this run, and resuming cannot change it")
    return validated(values)


def names_an_object(stored: Any) -> bool:
    """Tell whether a stored value holds the name of a Python object, which could not itself be stored."""
    if isinstance(stored, dict):
        return any(map(names_an_object, stored.values()))
    return isinstance(stored, str) and stored.startswith("<") and stored.endswith(">")
