"""Makes CPU tensors stand in for the GPU's.

Every tensor is really on the CPU, and PyTorch's own modules see it there. The program sees a tensor on "cuda" unless
its storage is marked as the host's. A move between the two copies, so a kernel cannot change a test's reference.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from . import runtime

GPU = torch.device("cuda", 0)
# The storages whose address the program has taken. A kernel may reach them through a table of pointers.
addressed_storages: WeakValueDictionary[int, Any] = WeakValueDictionary()

_HOST_MARK = "_regress_is_on_host"
_MISSING_OPERATOR = re.compile(r"not implemented for '|with arguments from the 'CPU' backend")
_REAL_DEVICE = torch.Tensor.device


def apply() -> None:
    for name, on_gpu in ("device", GPU), ("is_cuda", True), ("is_cpu", False):
        setattr(torch.Tensor, name, _location_property(getattr(torch.Tensor, name), on_gpu))
    torch.Tensor.record_stream = lambda tensor, stream: None
    from_numpy = torch.from_numpy
    torch.from_numpy = lambda array: _mark_as_host(from_numpy(array))
    SimulatedDevice().__enter__()


def calling_package() -> str:
    """The top-level package of the code that called our caller."""
    return str(sys._getframe(2).f_globals.get("__name__", "")).partition(".")[0]


def names_gpu(device: Any) -> bool:
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"HIP error: invalid device ordinal: there is one simulated GPU, and no {device}")
    return bool(device.type == "cuda")


def storage_of(tensor: Any) -> Any:
    """None if the tensor has no plain memory of its own, as a sparse or a meta tensor has none."""
    with torch._C.DisableTorchFunction():
        has_memory = _REAL_DEVICE.__get__(tensor).type == "cpu" and torch._C._has_storage(tensor)
        return tensor.untyped_storage() if has_memory else None


def any_on_gpu(values: Iterable[Any]) -> bool:
    storages = map(storage_of, _tensors_in(values))
    return any(storage is not None and not hasattr(storage, _HOST_MARK) for storage in storages)


class SimulatedDevice(TorchFunctionMode):
    """Sees each call of a PyTorch function, runs it on the CPU, and notes where its results belong."""

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = dict(kwargs or {})
        if func is torch._C._nn._parse_to:  # Module.to() passes its answer on to Tensor.to().
            return func(*args, **kwargs)
        from_gpu = any_on_gpu([*args, *kwargs.values()])
        if replacement := _ON_EITHER_SIDE.get(func) or (from_gpu and _ON_GPU.get(func)):
            return replacement(*args, **kwargs)
        if func is torch.Tensor.data_ptr and calling_package() not in ("torch", "triton", ""):
            _note_address(args[0])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        args, to_gpu = _redirect_to_cpu(func, args, kwargs)
        result = _call(func, args, kwargs, uses_gpu=from_gpu or bool(to_gpu))
        if to_gpu is None:
            return result if from_gpu else _mark_as_host(result)
        return _placed(result, to_gpu, args) if isinstance(result, torch.Tensor) else result


def _redirect_to_cpu(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], bool | None]:
    """Puts "cpu" for the GPU. Also returns whether the result goes to the GPU, or None if the call does not say."""
    if func is torch.Tensor.cpu:
        return args, False
    if func in (torch.Tensor.to, torch.Tensor.type_as) and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return args, any_on_gpu(args[1:2])
        if isinstance(args[1], str | int | torch.device):
            return ((args[0], "cpu", *args[2:]), True) if names_gpu(args[1]) else (args, False)
    device = kwargs.get("device")
    if device is None and func in default_device._device_constructors():
        device = default_device.CURRENT_DEVICE
    if device is None:
        return args, None
    if to_gpu := names_gpu(device):
        kwargs["device"] = "cpu"
    return args, to_gpu


def _call(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], uses_gpu: bool) -> Any:
    __tracebackhide__ = True
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if uses_gpu and _MISSING_OPERATOR.search(str(error)) and not isinstance(error, runtime.SimulatorError):
            runtime.not_modelled(f"an operator that PyTorch lacks on the CPU: {str(error).partition('. ')[0]}")
        raise


def _placed(result: Any, to_gpu: bool, inputs: tuple[Any, ...]) -> Any:
    """PyTorch saw no change of device, so the result may still share memory with the other side."""
    storage = storage_of(result)
    if storage is None:
        return result
    is_input = any(storage is storage_of(tensor) for tensor in _tensors_in(inputs))
    if to_gpu:
        is_numpy_array = not is_input and not storage.resizable()
        return result.clone() if hasattr(storage, _HOST_MARK) or is_numpy_array else result
    return _mark_as_host(result.clone() if is_input and not hasattr(storage, _HOST_MARK) else result)


def _mark_as_host(result: Any) -> Any:
    for tensor in _tensors_in([result]):
        if (storage := storage_of(tensor)) is not None:
            setattr(storage, _HOST_MARK, True)
    return result


def _note_address(tensor: Any) -> None:
    if (storage := storage_of(tensor)) is not None:
        addressed_storages[id(storage)] = storage


def _tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors_in(value)


def _location_property(real: Any, on_gpu: Any) -> property:
    def get(tensor: Any) -> Any:
        # Where our mode is off, nothing would translate "cuda" back.
        is_pretending = torch._C._is_torch_function_mode_enabled() and calling_package() != "torch"
        return on_gpu if is_pretending and any_on_gpu([tensor]) else real.__get__(tensor)

    return property(get)


def _to_gpu(tensor: Any, device: Any = None, non_blocking: bool = False, **layout: Any) -> Any:
    names_gpu(GPU if device is None else device)
    return _placed(tensor.to("cpu", **layout), True, (tensor,))


def _histogram(input: Any, *args: Any, **kwargs: Any) -> Any:
    """A GPU counts integers too, and tests of expert routing rely on that."""
    return torch.histc(input if input.is_floating_point() else input.double(), *args, **kwargs).to(input.dtype)


# The functions that CPU PyTorch refuses, or answers for the CPU.
_ON_EITHER_SIDE: dict[Any, Callable[..., Any]] = {
    torch.Tensor.cuda: _to_gpu,
    torch.Tensor.pin_memory: lambda tensor: _mark_as_host(tensor.clone()),
}
_ON_GPU: dict[Any, Callable[..., Any]] = {
    torch.Tensor.get_device: lambda tensor: GPU.index,
    torch.Tensor.histc: _histogram,
    torch.histc: _histogram,
}
