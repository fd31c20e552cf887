"""Triton's own HIP driver, with the tensors of each launch mapped into the simulated GPU."""

import sys
import threading
from collections.abc import Iterator
from typing import Any

from triton.backends.amd.driver import HIPDriver, HIPLauncher

from . import runtime

_ONE_LAUNCH = threading.RLock()  # Mappings and faults belong to the whole process.


def apply() -> None:
    # Triton makes its driver at first use, which a script that only compiles never reaches.
    vars(sys.modules["triton.runtime.driver"])["_create_driver"] = SimulatedDriver


class SimulatedDriver(HIPDriver):
    def __init__(self) -> None:
        super().__init__()
        self.launcher_cls = SimulatedLauncher
        self.get_current_stream = lambda device=None: 0


class SimulatedLauncher(HIPLauncher):
    """HIP's calls carry no sizes, so those come from the tensors. A kernel faults on any memory beyond them."""

    def __init__(self, src: Any, metadata: Any) -> None:
        super().__init__(src, metadata)
        self._names = [str(name) for name in src.signature]
        self._launch_in_hip: Any = vars(self)["launch"]
        self.launch = self._launch_with_scratch

    def __call__(self, *args: Any) -> None:
        from .tensors import addressed_storages

        __tracebackhide__ = True
        arguments = zip(reversed(self._names), reversed(args), strict=False)
        buffers = [buffer for name, value in arguments for buffer in _buffers_in(value, name)][::-1]
        buffers += [_buffer(storage, "a tensor that is no argument") for storage in list(addressed_storages.values())]
        with _ONE_LAUNCH, runtime.mapped(buffers), runtime.faults_raised():
            super().__call__(*args)

    def _launch_with_scratch(self, *args: Any) -> None:
        """Triton has allocated its scratch memory by now. The kernel's own arguments come last."""
        with runtime.mapped(_buffers_in(args[:-1], "Triton's scratch memory")):
            self._launch_in_hip(*args)


def _buffers_in(value: Any, name: str) -> Iterator[runtime.Buffer]:
    from .tensors import storage_of

    if isinstance(value, tuple):
        for item in value:
            yield from _buffers_in(item, name)
    elif isinstance(value, sys.modules["torch"].Tensor):
        if (storage := storage_of(value)) is not None:
            yield _buffer(storage, name)
    elif hasattr(value, "base"):  # A tensor descriptor, or the result of triton.reinterpret().
        yield from _buffers_in(value.base, name)


def _buffer(storage: Any, name: str) -> runtime.Buffer:
    return runtime.Buffer(storage.data_ptr(), storage.data_ptr() + storage.nbytes(), name)
