"""Where a module can run: on which processor, and whether in a forked process."""

import os
from typing import Any

import torch

from simfl.errors import InputError


def find_device(name: str) -> Any:
    """Give the torch device that `model.torch_device` names, if this machine has it."""
    if name == "cpu":
        return torch.device(name)
    index = int(name.partition(":")[2] or 0)
    if index >= (count := torch.cuda.device_count()) or not torch.cuda.is_available():
        raise InputError(
            f"model.torch_device = {name}, but torch {torch.__version__} can use "
            f"{count * torch.cuda.is_available()} CUDA devices on this machine"
        )
    torch.cuda.init()
    return torch.device("cuda", index)


def can_train_after_fork() -> bool:
    """Try to find a gradient in a forked process. With a GPU, torch cannot once it has found one in the parent."""
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        return True
    if (child := os.fork()) == 0:
        status = 1
        try:
            torch.ones((), requires_grad=True).mul(2).backward()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0
