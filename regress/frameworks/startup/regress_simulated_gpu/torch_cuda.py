"""What `torch.cuda` says of the simulated GPU. Every launch completes at once, so streams and events do nothing."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from . import runtime
from .tensors import GPU, calling_package, names_gpu

# These agree with the HIP runtime's own answers.
_HIP_VERSION = "7.1.0"
_PROPERTIES = SimpleNamespace(
    name="Simulated gfx1250",
    gcnArchName="gfx1250",
    major=12,
    minor=5,
    multi_processor_count=64,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block=320 << 10,
    shared_memory_per_multiprocessor=320 << 10,
    total_memory=432 << 30,
)
_RealGenerator = torch.Generator


def apply() -> None:
    _override(torch.cuda, _CUDA)
    _override(torch.version, {"hip": _HIP_VERSION, "cuda": None})
    _override(torch.accelerator, _COMMON | {"current_accelerator": _returning(torch.device("cuda"))})
    torch.Generator = Generator
    # Inductor would compile for the CPU. Run eagerly, a compiled function still launches its own Triton kernels.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    # A test that sets no seed of its own gets the same inputs again when the attempt is replayed.
    torch.default_generator.manual_seed(zlib.crc32(runtime.seed().encode()))


def _override(module: ModuleType, replacements: dict[str, Any]) -> None:
    """PyTorch's own modules still get the originals, and an attribute that a test has patched stays patched."""
    originals = {name: vars(module).get(name) for name in replacements}

    class Overridden(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            is_replaced = name in replacements and value is originals[name] and calling_package() != "torch"
            return replacements[name] if is_replaced else value

    module.__class__ = Overridden


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _GeneratorType(type(_RealGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _RealGenerator)


class Generator(_RealGenerator, metaclass=_GeneratorType):  # type: ignore[misc, valid-type]
    def __new__(cls, device: Any = "cpu") -> Any:
        return _RealGenerator("cpu" if names_gpu(device) else device)


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    record = wait = synchronize = _returning(None)
    query = _returning(True)
    elapsed_time = _returning(runtime.MILLISECONDS)


class Stream(nullcontext[Any]):
    device = GPU
    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    wait_event = wait_stream = synchronize = _returning(None)
    query = _returning(True)

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()


class Graph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        runtime.not_modelled("graphs (torch.cuda.CUDAGraph)")


def _set_device(device: Any) -> None:
    names_gpu(device)


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


_COMMON: dict[str, Any] = {
    "is_available": _returning(True),
    "device_count": _returning(1),
    "current_stream": _returning(Stream()),
    **dict.fromkeys(("synchronize", "set_stream", "empty_cache", "reset_peak_memory_stats"), _returning(None)),
    **dict.fromkeys(
        ("memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"), _returning(0)
    ),
    "memory_stats": lambda device=None: defaultdict(int),
}
_CUDA = _COMMON | {
    "init": _returning(None),
    "is_initialized": _returning(True),
    "is_bf16_supported": _returning(True),
    "is_current_stream_capturing": _returning(False),
    "current_device": _returning(GPU.index),
    "set_device": _set_device,
    "get_device_properties": _returning(_PROPERTIES),
    "get_device_name": _returning(_PROPERTIES.name),
    "get_device_capability": _returning((_PROPERTIES.major, _PROPERTIES.minor)),
    "get_arch_list": lambda: [_PROPERTIES.gcnArchName],
    "mem_get_info": _returning((_PROPERTIES.total_memory, _PROPERTIES.total_memory)),
    "manual_seed": _seed,
    "manual_seed_all": _seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
    "default_stream": _COMMON["current_stream"],
    **dict.fromkeys(("device", "device_of", "stream"), _returning(nullcontext())),
    "Stream": Stream,
    "ExternalStream": Stream,
    "Event": Event,
    "CUDAGraph": Graph,
    "graph": Graph,
}
