"""Plug-ins that are Python objects, as bytes for another process and as digests."""

import hashlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from simfl.errors import InputError
from simfl.plugins import plugin_name


def pickled(values: dict[str, Any]) -> bytes:
    """Pickle these keys' objects as they are now. The user's own modules go by value, as no other process has them."""
    import cloudpickle

    parts = [part for value in values.values() for part in (value.values() if isinstance(value, dict) else [value])]
    modules = {inspect.getmodule(getattr(part, "func", part)) for part in parts}
    own = [module for module in modules if module is not None and _is_the_users(module)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(values)
    except Exception as error:
        culprits = " or ".join(f"{key} = {plugin_name(value)}" for key, value in values.items())
        raise InputError(
            f"{culprits} cannot be copied ({error}). Pass a function or class that builds it, "
            'or put it in a file, as "my_file.py:name"'
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def object_digest(key: str, plugin: Any) -> str:
    """Give a digest that is the same in every process for the same code and state."""
    import cloudpickle

    content = pickled({key: plugin})
    # cloudpickle tags each class with a random number. Should it move its list, sweeps merely rerun more.
    for tag in list(getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", ())):
        content = content.replace(tag.encode(), b"")
    return hashlib.sha256(content).hexdigest()


def _is_the_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    known = module.__name__.partition(".")[0] in (*sys.stdlib_module_names, "simfl")
    return bool(file) and not known and not {"site-packages", "dist-packages"} & set(Path(str(file)).parts)
