"""Plug-ins that are Python objects, as bytes for another process and as digests."""

import hashlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from simfl.errors import InputError
from simfl.plugins import plugin_name


def pickled(key: str, plugin: Any) -> bytes:
    """A plug-in object as it is now. Code from the user's own module goes by value, as no other process may have it."""
    import cloudpickle

    module = inspect.getmodule(getattr(plugin, "func", plugin))
    own = module is not None and _is_the_users(module)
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


def _is_the_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    known = module.__name__.partition(".")[0] in (*sys.stdlib_module_names, "simfl")
    return bool(file) and not known and not {"site-packages", "dist-packages"} & set(Path(str(file)).parts)
