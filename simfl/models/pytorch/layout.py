"""Which of a module's tensors are in the flat vector, in which order, and copying them in and out."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch

from simfl.models.interface import Parameters


class Entry(NamedTuple):
    """One tensor of the vector. `depth` is that of the first exit which needs it."""

    name: str
    depth: int
    size: int
    trained: bool


class LoadedModule:
    """A private module that takes on the values of one vector after another, and keeps nothing else between them."""

    def __init__(self, module: Any, entries: Sequence[Entry], device: Any) -> None:
        self.module, self.device, self._entries = module.to(device), device, entries
        self._weights, layers = dict(module.named_parameters()), dict(module.named_modules())
        self._built = {name: buffer.clone() for name, buffer in module.named_buffers()}
        # A module may replace a buffer, and not merely write into it, so each is looked up on its layer.
        self._places = {name: (layers[name.rpartition(".")[0]], name.rpartition(".")[2]) for name in self._built}
        self._ends = list(accumulate((entry.size for entry in entries), initial=0))
        self._flat = torch.empty(self._ends[-1], dtype=torch.float32, device=device)
        parts = self._flat.split([entry.size for entry in entries])
        self._views = [part.view(self._tensor(entry).shape) for entry, part in zip(entries, parts, strict=True)]

    def trained(self, depth: int) -> list[Any]:
        """List the parameters that a device of this depth trains."""
        return [self._weights[entry.name] for entry in self._entries if entry.trained and entry.depth <= depth]

    @torch.no_grad()
    def load(self, parameters: Parameters, *, training: bool) -> None:
        """Give the module these values, and its other buffers as they were built."""
        for name, built in self._built.items():
            setattr(*self._places[name], built.clone())
        self._flat.copy_(torch.from_numpy(np.require(parameters, np.float32, ["C", "W"])))
        torch._foreach_copy_(list(map(self._tensor, self._entries)), self._views)
        if self.module.training != training:
            self.module.train(training)

    def read(self, depth: int, gradients: Sequence[Any] | None = None) -> Parameters:
        """Give the first `depth` layers as the module has them now, with any `gradients` in place of their weights."""
        entries = [entry for entry in self._entries if entry.depth <= depth]
        instead = iter(gradients or ())
        tensors = [next(instead) if gradients and entry.trained else self._tensor(entry) for entry in entries]
        with torch.no_grad():
            torch._foreach_copy_(self._views[: len(tensors)], tensors)
        values: Parameters = self._flat[: self._ends[len(tensors)]].to("cpu", copy=True).numpy()
        return values

    def _tensor(self, entry: Entry) -> Any:
        return self._weights[entry.name] if entry.trained else getattr(*self._places[entry.name])
