"""The forms in which a scenario names a plug-in."""

from pathlib import Path
from typing import Any

_PLAIN = (str, int, float, list, dict, type(None))


def unpack(value: Any) -> tuple[Any, dict[str, Any]]:
    """Give what a table such as { use = "my_file.py:name", v = 10 } uses, and its arguments.

    Any other value stands for itself, and has no arguments.
    """
    if isinstance(value, dict) and "use" in value:
        return value["use"], {name: argument for name, argument in value.items() if name != "use"}
    return value, {}


def split_reference(value: object) -> tuple[Path, str] | None:
    """Give the file and the name in "my_file.py:name", or None for any other value."""
    if isinstance(used := unpack(value)[0], str):
        file, _, name = used.rpartition(":")
        if file.endswith(".py"):
            return Path(file), name
    return None


def is_plugin(value: object) -> bool:
    """Tell whether a value names the user's code, and not something built in."""
    return not isinstance(unpack(value)[0], _PLAIN) or split_reference(value) is not None


def holds_objects(value: object) -> bool:
    """Tell whether any part of a value is a Python object that TOML could not hold."""
    if isinstance(value, dict):
        return any(map(holds_objects, value.values()))
    if isinstance(value, list):
        return any(holds_objects(entry) for entry in value if type(entry) is not float)
    return not isinstance(value, _PLAIN)


def named(value: Any) -> Any:
    """Give the value with each Python object in it replaced by its name, so that it can be stored."""
    if not holds_objects(value):
        return value
    if isinstance(value, dict):
        return {name: named(entry) for name, entry in value.items()}
    return [named(entry) for entry in value] if isinstance(value, list) else plugin_name(value)


def plugin_name(value: Any) -> str:
    """Give the name by which messages and stored scenarios know a plug-in or a built-in choice."""
    if isinstance(used := unpack(value)[0], str):
        return used
    return f"<{getattr(used, '__qualname__', type(used).__qualname__)}>"
