"""The only process that calls HIP. A GPU fault may abort it, hang it or break its runtime, so it is disposable."""

import ctypes
import os
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from rocm.bindings import hip
from rocm.bindings.util import paths

from regress.runners.hip import host, messages
from regress.runners.hip.messages import Done, Failed, GpuDescription, GpuProperties, LoadKernel, Started

ORPHAN_SECONDS = 10  # After regress closes the pipe, the child exits within this time even if a launch hangs.
_PROBE_BYTES = 4096
_PROBE_VALUE = 0x5A
_TO_DEVICE = hip.hipMemcpyKind.hipMemcpyHostToDevice
_TO_HOST = hip.hipMemcpyKind.hipMemcpyDeviceToHost


class HipError(Exception):
    """Its arguments are the status and the call."""


def call(name: str, *arguments: Any) -> Any:
    status, *values = getattr(hip, name)(*arguments)
    if status != hip.hipError_t.hipSuccess:
        raise HipError(status.name, name)
    return values[0] if values else None


class LoadedKernel:
    """A kernel with its buffers on the device."""

    def __init__(self, load: LoadKernel) -> None:
        self._load = load
        workload = load.workload
        call("hipSetDevice", load.device)
        self._load_module()
        self._pointers = [call("hipMalloc", len(buffer.initial) or 1) for buffer in workload.buffers]
        self._start, self._stop = call("hipEventCreate"), call("hipEventCreate")
        self._extra = _as_one_struct(workload.kernarg_with([int(pointer) for pointer in self._pointers]))
        self._used = False

    def _load_module(self) -> None:
        self._module = call("hipModuleLoadData", self._load.image)
        self._function = call("hipModuleGetFunction", self._module, self._load.workload.entry)

    def restore(self) -> None:
        """Resets the buffers and the module's variables, so that each launch starts from the same state."""
        if self._used and self._load.has_variables:
            call("hipModuleUnload", self._module)
            self._load_module()
        self._used = True
        for buffer, pointer in zip(self._load.workload.buffers, self._pointers, strict=True):
            call("hipMemcpy", pointer, buffer.initial, len(buffer.initial), _TO_DEVICE)

    def launch(self) -> Done:
        workload = self._load.workload
        shape = (*workload.grid, *workload.block, workload.shared_bytes)
        call("hipEventRecord", self._start, None)
        call("hipModuleLaunchKernel", self._function, *shape, None, None, self._extra)
        call("hipEventRecord", self._stop, None)
        call("hipDeviceSynchronize")
        outputs = {}
        for buffer, pointer in zip(workload.buffers, self._pointers, strict=True):
            if buffer.output and (data := _read(pointer, len(buffer.initial))) != buffer.expected:
                outputs[buffer.name] = data
        return Done(call("hipEventElapsedTime", self._start, self._stop), outputs)

    def unload(self) -> None:
        for pointer in self._pointers:
            call("hipFree", pointer)
        call("hipEventDestroy", self._start)
        call("hipEventDestroy", self._stop)
        call("hipModuleUnload", self._module)


def _as_one_struct(kernarg: bytes) -> tuple[ctypes.Structure] | None:
    """hip-python packs separate arguments wrongly, but it passes a single structure byte for byte."""

    class Kernarg(ctypes.Structure):
        _fields_ = (("raw", ctypes.c_ubyte * len(kernarg)),)

    return (Kernarg.from_buffer_copy(kernarg),) if kernarg else None


def _read(pointer: Any, size: int) -> bytes:
    data = bytearray(size)
    call("hipMemcpy", data, pointer, size, _TO_HOST)
    return bytes(data)


def _describe() -> GpuDescription:
    call("hipInit", 0)
    devices = tuple(_properties(index) for index in range(call("hipGetDeviceCount")))
    version = call("hipRuntimeGetVersion")
    mapped = Path("/proc/self/maps").read_text(errors="replace")
    library = re.search(r"/.*/libamdhip64[^/\n]*$", mapped, re.MULTILINE)
    is_our_runtime = any(each.name.startswith("Simulated ") for each in devices)
    return GpuDescription(
        socket.gethostname(),
        library[0] if library else "unknown",
        f"{version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
        devices,
        {k: v for k, v in os.environ.items() if k in messages.VISIBILITY or k.startswith("HSA_HOTSWAP_")},
        emulated=is_our_runtime or "/librocjitsu.so" in mapped or host.MODEL_VARIABLE in os.environ,
    )


def _properties(index: int) -> GpuProperties:
    found = call("hipGetDeviceProperties", index)
    bus = host.card_address(str(call("hipDeviceGetPCIBusId", 32, index)))
    return GpuProperties(found.name, found.gcnArchName, bus, found.uuid.bytes.decode("latin-1"), found.asicRevision)


def _probe() -> Done | Failed:
    pointer = call("hipMalloc", _PROBE_BYTES)
    call("hipMemset", pointer, _PROBE_VALUE, _PROBE_BYTES)
    call("hipDeviceSynchronize")
    if _read(pointer, _PROBE_BYTES) != bytes([_PROBE_VALUE]) * _PROBE_BYTES:
        return Failed("its memory does not keep what is written to it")
    return Done()


def handle(message: messages.Call, loaded: dict[str, LoadedKernel], send: Callable[[Started], None]) -> messages.Reply:
    try:
        match message:
            case messages.DescribeGpus():
                send(Started())
                return _describe()
            case messages.ProbeGpu():
                return _probe()
            case messages.LoadKernel():
                for key in message.unload:
                    loaded.pop(key).unload()
                loaded[message.key] = LoadedKernel(message)
                return Done()
            case messages.LaunchKernel():
                loaded[message.key].restore()
                send(Started())
                return loaded[message.key].launch()
    except HipError as error:
        return Failed(*error.args)
    except (RuntimeError, ValueError) as error:  # A library or a symbol is missing, or a status is unknown.
        return Failed(str(error))


def _leave_when_orphaned(pipe: int) -> None:
    poller = select.poll()
    poller.register(pipe, select.POLLHUP | select.POLLRDHUP)
    poller.poll()
    time.sleep(ORPHAN_SECONDS)
    os._exit(1)


def _configure_runtime() -> None:
    # By default HIP 7 keeps the reason for a GPU fault to itself, and an ECC error then looks like a kernel's fault.
    os.environ.setdefault("HIP_SKIP_ABORT_ON_GPU_ERROR", "0")
    # hip-python prefers an installed rocm_sdk to $ROCM_PATH, which would give both sides of a gate one runtime.
    if (root := host.rocm_root(os.environ)) and (library := host.runtime_in(root)):
        paths.get_library_path = lambda *_: os.fsencode(library)


def serve() -> None:
    _configure_runtime()
    # What the runtime and the kernel print must stay out of the replies.
    calls, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_leave_when_orphaned, args=(0,), daemon=True).start()
    flush_c_streams = ctypes.CDLL(None).fflush
    decoder = msgspec.msgpack.Decoder(messages.Call)
    loaded: dict[str, LoadedKernel] = {}

    def send(message: messages.Reply | Started) -> None:
        flush_c_streams(None)
        replies.write(messages.frame(message))
        replies.flush()

    while header := calls.read(messages.HEADER_BYTES):
        body = memoryview(calls.read(messages.length_in(header)))[:-1]
        send(handle(decoder.decode(body), loaded, send))


if __name__ == "__main__":
    serve()
