"""Executing plug-ins' files: once for each run, so that edits count and no state passes between runs."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

_executed: ContextVar[dict[Path, ModuleType]] = ContextVar("executed")


@contextmanager
def one_run() -> Iterator[None]:
    """Let all plug-ins that are loaded within share one new execution of each file."""
    token = _executed.set({})
    try:
        yield
    finally:
        _executed.reset(token)


def module_of(file: Path) -> ModuleType:
    """Execute a plug-in's file, unless this run has done so already."""
    executed = _executed.get({})
    if file not in executed:
        module = ModuleType(f"simfl_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = executed[file] = module
        with _importing_beside(file, executed):
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return executed[file]


def neighbours(file: Path) -> list[Path]:
    """List the modules in a plug-in's folder that it imports, directly or through one another."""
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
def _importing_beside(file: Path, executed: dict[Path, ModuleType]) -> Iterator[None]:
    """Let a plug-in import its neighbours as they are now, and leave the program's own imports as they were."""
    beside = {module.stem: module for module in neighbours(file)}
    held = {name: sys.modules.pop(name) for name in beside if name in sys.modules}
    sys.modules.update({name: executed[module] for name, module in beside.items() if module in executed})
    path, bytecode = sys.path, sys.dont_write_bytecode
    if beside:
        # Stored bytecode would hide an edit made within the same second.
        sys.path, sys.dont_write_bytecode = [str(file.parent), *path], True
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = path, bytecode
        executed |= {module: sys.modules.pop(name) for name, module in beside.items() if name in sys.modules}
        sys.modules.update(held)
