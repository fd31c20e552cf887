"""Keeps the simulated device in force where PyTorch has no modes: in threads, backward passes and custom operators."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from .tensors import SimulatedDevice, any_on_gpu

_COMPOSITE_KEYS = ("CompositeExplicitAutograd", "CompositeImplicitAutograd")
_register_kernel = torch.library.Library.impl


def apply() -> None:
    thread_class: Any = threading.Thread
    thread_class._bootstrap_inner = _with_device(thread_class._bootstrap_inner)
    torch.autograd._engine_run_backward = _with_device(torch.autograd._engine_run_backward)
    torch.library.Library.impl = _register_for_simulator


def _with_device(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with SimulatedDevice():
            return function(*args, **kwargs)

    return call


def _register_for_simulator(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
    """PyTorch will only ever call an operator's CPU kernel, so that one chooses between the two."""
    key = dispatch_key or library.dispatch_key
    if library.ns == "aten" or fn is torch.library.fallthrough_kernel or key not in ("CPU", "CUDA", *_COMPOSITE_KEYS):
        _register_kernel(library, op_name, fn, dispatch_key, **options)
    elif key in _COMPOSITE_KEYS:
        _register_kernel(library, op_name, _with_device(fn), key, **options)
    else:
        kernels = vars(library).setdefault("_regress_kernels", {}).setdefault(op_name, {})
        if not kernels:
            _register_kernel(library, op_name, _with_device(_by_device(kernels)), "CPU", **options)
        kernels[key] = fn


def _by_device(kernels: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        key = "CUDA" if any_on_gpu([*args, *kwargs.values()]) else "CPU"
        return kernels.get(key, next(iter(kernels.values())))(*args, **kwargs)

    return call
