"""The arithmetic of training a module on one sample, counted while it runs forwards."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# The place, among each product's arguments, of its first factor. The second follows it.
_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1, "convolution": 0}
_UNCOUNTABLE = ("linalg_", "fft", "cdist", "pdist", "sparse", "solve", "cholesky", "trilinear", "addbmm", "conv_tbc")


class OperationCounter(TorchDispatchMode):
    """Notes the cost of each operation, and the operations and tensors from which each result was computed.

    A product takes a multiplication and an addition for each term: once forwards, and once more for each factor that
    needs a gradient. All else takes one operation for each value, or three if a gradient passes through it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.uncounted: list[str] = []
        """The layers whose arithmetic could not be seen, or has no formula here."""

        self._costs: list[tuple[float, float]] = []
        # For each storage, a set of places in `_costs` as the bits of a number, and the storage itself, to keep its ID.
        self._origins: dict[int, tuple[int, Any]] = {}
        self._running: list[str] = []
        self._in_circuit = False

    def run(self, module: Any, batch: Any) -> Any:
        """Run the module forwards, with its fused layers taken apart into the products that they are made of."""
        with ExitStack() as stack:
            for name, layer in module.named_modules():
                if not isinstance(layer, torch.jit.ScriptModule):
                    label = f"{name} ({type(layer).__name__})" if name else "forward"
                    stack.enter_context(layer.register_forward_pre_hook(partial(self._enter, label)))
                    stack.enter_context(layer.register_forward_hook(self._leave))
            with _without_mkldnn(), sdpa_kernel(SDPBackend.MATH), _NumpyWatch(self), self:
                return module(batch)

    def operations(self, results: list[Any] | None = None) -> float:
        """Total the operations behind these results, or all. Products count alone unless the others outweigh them."""
        needed = -1 if results is None else self._origin(results)
        costs = [cost for place, cost in enumerate(self._costs) if needed >> place & 1]
        return max(sum(products for products, _ in costs), sum(others for _, others in costs))

    def used(self, tensor: Any, results: list[Any]) -> bool:
        """Tell whether a parameter or buffer went into these results."""
        own = self._origin([tensor])
        # The lowest bit stands for the tensor itself, and any others for what later wrote into it.
        return bool(own & -own & self._origin(results))

    def cannot_count(self) -> None:
        """Note that the layer now running does work that cannot be counted."""
        layer = self._running[-1] if self._running else "forward"
        if not self._in_circuit and layer not in self.uncounted:
            self.uncounted.append(layer)

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        result = function(*arguments, **(named or {}))
        if self._in_circuit or function.is_view:
            return result
        name, given, made = function.overloadpacket.__name__, _tensors((arguments, named)), _tensors(result)
        heavy = any(word in name for word in _UNCOUNTABLE) and "norm" not in name
        if heavy or function.namespace not in ("aten", "prim", "profiler") or any(part.is_sparse for part in given):
            self.cannot_count()
        elif name in _PRODUCTS:
            self._note(given, made, products=_product_cost(name, arguments, result))
        elif made:
            self._note(given, made, others=made[0].numel() * (1 + 2 * any(part.requires_grad for part in given)))
        return result

    def _note(self, given: list[Any], made: list[Any], products: float = 0, others: float = 0) -> None:
        """Record an operation's cost, and that its results come from it and from all that its arguments came from."""
        origin = self._origin(given) | 1 << len(self._costs)
        self._costs.append((products, others))
        for tensor in made:
            if not tensor.is_sparse:
                storage = tensor.untyped_storage()
                self._origins[id(storage)] = origin | self._origins.get(id(storage), (0,))[0], storage

    def _origin(self, tensors: list[Any]) -> int:
        """Give the set of all that these tensors came from. One that is seen for the first time gets a place."""
        origin = 0
        for storage in (tensor.untyped_storage() for tensor in tensors):
            if id(storage) not in self._origins:
                self._origins[id(storage)] = 1 << len(self._costs), storage
                self._costs.append((0, 0))
            origin |= self._origins[id(storage)][0]
        return origin

    def _enter(self, label: str, layer: Any, given: Any) -> None:
        self._running.append(label)
        self._in_circuit |= _is_circuit(layer)

    def _leave(self, layer: Any, given: Any, result: Any) -> None:
        self._running.pop()
        if _is_circuit(layer):
            from simfl.models.pytorch.circuits import circuit_operations

            cost = circuit_operations(layer, given[0])
            self._note([given[0], *layer.parameters()], _tensors(result), products=cost)
            self._in_circuit = False


class _NumpyWatch(TorchFunctionMode):
    """It notices when values are handed to NumPy, where the count cannot follow them."""

    def __init__(self, count: OperationCounter) -> None:
        super().__init__()
        self._count = count

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        if function in (torch.Tensor.numpy, torch.Tensor.__array__) and arguments[0].is_floating_point():
            self._count.cannot_count()
        return function(*arguments, **(named or {}))


def _product_cost(name: str, arguments: Any, result: Any) -> float:
    first, second = arguments[_PRODUCTS[name] :][:2]
    if name == "convolution":
        transposed = arguments[6]
        terms = (first if transposed else result).numel() * math.prod(second.shape[1:])
    else:
        terms = result.numel() * first.shape[-1]
    return float((8 if result.is_complex() else 2) * terms * (1 + first.requires_grad + second.requires_grad))


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_circuit(layer: Any) -> bool:
    qnn = sys.modules.get("pennylane.qnn.torch")
    return qnn is not None and isinstance(layer, qnn.TorchLayer)


@contextmanager
def _without_mkldnn() -> Iterator[None]:
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = enabled
