"""Faster convolutions on a CPU, for a module as it was written."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from simfl.models.pytorch.kernels import pooled_convolution, pooled_gradients

# Past these many input channels torch's own kernels are faster. Only training gains from the outputs that are skipped.
_MOST_CHANNELS_IN_TRAINING, _MOST_CHANNELS = 32, 8
_RELUS = (functional.relu, torch.relu, torch.Tensor.relu)


class FastConvolutions(TorchFunctionMode):
    """Within this, a narrow convolution is fused with the pooling after it, and others keep their channels last."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if function is torch.conv2d and arguments:
            return _convolve(*arguments, **named)
        # The module's author could count on the usual order of channels, without which no view may exist.
        if function is torch.Tensor.view and not (named or isinstance(arguments[1], torch.dtype)):
            function = torch.Tensor.reshape
        return function(*arguments, **named)


def fastest_mode(module: Any, batch: Any) -> Any:
    """Give `FastConvolutions` if the module's logits and gradients are the same within it, or else a plain context."""
    try:
        plain, fast = (_trial(module.eval(), batch, mode()) for mode in (nullcontext, FastConvolutions))
        # Dropout's draws follow the order of the channels, so in training only the gradients' number is compared.
        sizes = {len(_trial(module.train(), batch, mode())) for mode in (nullcontext, FastConvolutions)}
        same = len(sizes) == 1 and (fast - plain).norm() <= 1e-3 * plain.norm()
    except Exception:
        same = False
    return FastConvolutions if same else nullcontext


def _trial(module: Any, batch: Any, mode: AbstractContextManager[Any]) -> Any:
    """Give the logits and their gradients within this mode, as one vector."""
    torch.default_generator.manual_seed(0)
    with mode:
        output = module(batch.clone())
    logits = torch.cat([part.flatten() for part in (output if isinstance(output, list | tuple) else [output])])
    weights = [tensor for tensor in module.parameters() if tensor.requires_grad]
    gradients = torch.autograd.grad(logits.square().sum(), weights, allow_unused=True)
    return torch.cat([logits.detach(), *(part.to_dense().flatten() for part in gradients if part is not None)])


def _convolve(
    images: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Any:
    images = _settled(images)
    if images.dim() != 4:
        return torch.conv2d(images, weight, bias, stride, padding, dilation, groups)
    ordinary = _pair(stride) == _pair(dilation) == (1, 1) and groups == 1 and not isinstance(padding, str)
    narrow = weight.shape[1] <= (_MOST_CHANNELS_IN_TRAINING if torch.is_grad_enabled() else _MOST_CHANNELS)
    if ordinary and narrow and images.dtype == weight.dtype == torch.float32:
        return _Pending.of(images, weight, bias, _pair(padding))
    return torch.conv2d(images.to(memory_format=torch.channels_last), weight, bias, stride, padding, dilation, groups)


class _Pending(torch.Tensor):
    """A convolution, perhaps with a ReLU, that is not worked out until it is known whether pooling comes next."""

    @classmethod
    def of(cls, *convolution: Any, rectified: bool = False) -> "_Pending":
        pending = torch.empty(0).as_subclass(cls)
        pending.convolution, pending.rectified, pending.value = convolution, rectified, None
        return pending

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named, first = named or {}, arguments[0] if arguments else None
        if isinstance(first, cls) and first.value is None:
            if function in _RELUS and named.get("inplace"):
                first.rectified = True
                return first
            if function in _RELUS:
                return cls.of(*first.convolution, rectified=True)
            if function is functional.max_pool2d and _halves(*arguments[1:], **named):
                images, weight, bias, (rows, columns) = first.convolution
                padded = functional.pad(images, (columns, columns, rows, rows)) if rows or columns else images
                return _PooledConvolution.apply(padded, weight, bias, first.rectified)
        arguments, named = tree_map_only(cls, _settled, (arguments, named))
        return function(*arguments, **named)


def _settled(tensor: Any) -> Any:
    """Work out a pending convolution with torch's own kernels, and leave any other tensor as it is."""
    if not isinstance(tensor, _Pending):
        return tensor
    if tensor.value is None:
        images, weight, bias, padding = tensor.convolution
        value = torch.conv2d(images.to(memory_format=torch.channels_last), weight, bias, 1, padding)
        tensor.value = value.relu_() if tensor.rectified else value
    return tensor.value


def _halves(kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **options: Any) -> bool:
    """Tell whether these arguments of `max_pool2d` ask for plain 2×2 pooling."""
    sizes = (_pair(kernel_size), _pair(stride or kernel_size), _pair(padding), _pair(dilation))
    return sizes == ((2, 2), (2, 2), (0, 0), (1, 1)) and not any(options.values())


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


class _PooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Any, weight: Any, bias: Any, rectified: bool) -> Any:
        context.save_for_backward(images, weight)
        biases = np.zeros(len(weight), np.float32) if bias is None else _array(bias)
        pooled, context.corners = pooled_convolution(_array(images), _array(weight), biases, rectified)
        return torch.from_numpy(pooled)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_pooled: Any) -> tuple[Any, ...]:
        needed = context.needs_input_grad[:3]
        arguments = (*map(_array, (*context.saved_tensors, by_pooled)), context.corners, needed[0])
        parts = pooled_gradients(*arguments)
        return *(torch.from_numpy(part) if wanted else None for part, wanted in zip(parts, needed, strict=True)), None


def _array(tensor: Any) -> Any:
    return np.ascontiguousarray(tensor.numpy(force=True))
