"""A user's `torch.nn.Module` as a model. This file recognises one without importing torch; the others import it."""

import inspect
import sys
from importlib.util import find_spec
from typing import Any


def is_torch_module(candidate: object) -> bool:
    """Tell whether this is a `torch.nn.Module` or a subclass of it. Its maker has imported torch already."""
    torch = sys.modules.get("torch")
    kind = candidate if isinstance(candidate, type) else type(candidate)
    return torch is not None and issubclass(kind, torch.nn.Module)


def makes_torch_module(candidate: Any) -> bool:
    """Tell whether a plug-in is a module, its class, or a function that needs no arguments, unlike a circuit."""

    def takes(*arguments: object, **named: object) -> bool:
        try:
            inspect.signature(candidate).bind(*arguments, **named)
        except (TypeError, ValueError):
            return False
        return True

    if is_torch_module(candidate) or is_torch_module(getattr(candidate, "func", None)):
        return True
    return takes() and not takes(None, wires=None) and find_spec("torch") is not None
