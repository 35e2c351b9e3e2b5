"""Users' code: an object, or a name of the form "my_file.py:name"."""

import hashlib
import inspect
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simfl.errors import InputError, suggest


def split_reference(value: object) -> tuple[Path, str] | None:
    """The file and name in "my_file.py:name"; None for any other value."""
    if isinstance(value, str):
        file, _, name = value.rpartition(":")
        if file.endswith(".py"):
            return Path(file), name
    return None


def is_plugin(value: object) -> bool:
    return callable(value) or split_reference(value) is not None


def load_plugin(key: str, value: Any) -> Any:
    """The object that the scenario's `key` stands for."""
    reference = split_reference(value)
    if reference is None:
        return value
    file, name = reference
    # Executed afresh from its source on each load, so that edits count and no state passes between runs.
    module = types.ModuleType(f"simfl_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise plugin_failure(key, value, error) from error
    if not callable(getattr(module, name, None)):
        callables = [found for found, member in vars(module).items() if callable(member)]
        raise InputError(f"{key}: {file} has no function or class {name!r}. {suggest(name, callables)}")
    return getattr(module, name)


def choose(key: str, value: Any, built_in: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """A built-in function by name, or a plug-in whose errors name it. A class is instantiated for each run."""
    if isinstance(value, str) and value in built_in:
        return built_in[value]

    def call(*arguments: Any) -> Any:
        try:
            return plugin(*arguments)
        except (Exception, SystemExit) as error:
            raise plugin_failure(key, value, error) from error

    plugin = load_plugin(key, value)
    if isinstance(plugin, type):
        plugin = call()
    return call


def plugin_name(value: Any) -> str:
    """How a plug-in or a built-in choice is named in messages and stored scenarios."""
    if isinstance(value, str):
        return value
    return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"


def plugin_failure(key: str, value: Any, error: BaseException) -> InputError:
    """An error that names the plug-in and the line of it that raised."""
    package = str(Path(__file__).parent)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(package)]
    place = f" at {frames[0].filename}, line {frames[0].lineno}" if frames else ""
    return InputError(f"{key} = {plugin_name(value)} raised {type(error).__name__}{place}: {error}")


def pickled(key: str, plugin: Any) -> bytes:
    """A plug-in object as it is now. Code from the user's own module goes by value, as no other process may have it."""
    import cloudpickle

    module = inspect.getmodule(getattr(plugin, "func", plugin))
    installed = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent))
    own = module is not None and not (getattr(module, "__file__", None) or installed[0]).startswith(installed)
    if own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(plugin)
    except Exception as error:
        raise InputError(
            f'{key} = {plugin_name(plugin)} cannot be copied ({error}). Put it in a file, as "my_file.py:name"'
        ) from None
    finally:
        if own:
            cloudpickle.unregister_pickle_by_value(module)


def object_digest(key: str, plugin: Any) -> str:
    """The same in every process for the same code and state."""
    import cloudpickle

    content = pickled(key, plugin)
    # cloudpickle tags each class with a random number. Should it move its list, sweeps merely rerun more.
    for tag in list(getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", ())):
        content = content.replace(tag.encode(), b"")
    return hashlib.sha256(content).hexdigest()
