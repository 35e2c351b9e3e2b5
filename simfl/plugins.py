"""Users' code: an object, or a name of the form "my_file.py:name"."""

import ast
import hashlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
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


def neighbours(file: Path) -> list[Path]:
    """The modules in a plug-in's folder that it imports, directly or through one another."""
    found = [file]
    for source in found:
        # A file that cannot be read is reported when it is loaded.
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(source.read_bytes())):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                    module = file.with_name(f"{name}.py")
                    if name not in sys.stdlib_module_names and module.is_file() and module not in found:
                        found.append(module)
    return found[1:]


@contextmanager
def _importing_beside(file: Path) -> Iterator[None]:
    """Let a plug-in import its neighbours as they are now, and leave the program's own imports as they were."""
    names = [module.stem for module in neighbours(file)]
    held = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    path, bytecode = sys.path, sys.dont_write_bytecode
    if names:
        # Stored bytecode would hide an edit made within the same second.
        sys.path, sys.dont_write_bytecode = [str(file.parent), *path], True
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = path, bytecode
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(held)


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
        with _importing_beside(file):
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
