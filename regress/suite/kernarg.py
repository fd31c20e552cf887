"""Lays out a case's arguments as the code object's metadata says, and refuses a launch that does not fit it."""

import math

import numpy as np

from regress.errors import InputError
from regress.isa.code_object import KernelCode
from regress.model import Argument, Launch
from regress.suite.arrays import scalar_of
from regress.suite.bodies import is_pointer

_POINTER_BYTES = 8
_TRITON_SCRATCH_POINTERS = 2
_ADD_TRITON_POINTERS = (
    "Triton adds two hidden pointers to a kernel's own arguments, so end `args` with "
    '{ name = "global_scratch", dtype = "uint64", value = 0 } and the same for "profile_scratch"'
)


def lay_out(launch: Launch, kernel: KernelCode) -> tuple[bytes, dict[str, int]]:
    """Returns the bytes of the explicit arguments, and the offset in them of each pointer by name."""
    slots = [slot for slot in kernel.arguments if not slot.value_kind.startswith("hidden_")]
    if len(slots) != len(launch.args):
        wanted = ", ".join(_described(slot.value_kind, slot.size) for slot in slots)
        lacks_scratch = kernel.from_triton and len(slots) - len(launch.args) == _TRITON_SCRATCH_POINTERS
        advice = _ADD_TRITON_POINTERS if lacks_scratch else "list one for each, in the kernel's order"
        raise InputError(
            f"args: the kernel {kernel.plain_name} takes {len(slots)} ({wanted}), and the case gives "
            f"{len(launch.args)}; {advice}"
        )
    kernarg = bytearray(max((slot.offset + slot.size for slot in slots), default=0))
    pointers: dict[str, int] = {}
    for position, (argument, slot) in enumerate(zip(launch.args, slots, strict=True), 1):
        data, _, inside = _packed(argument)
        if not _fits(argument, data, slot.value_kind, slot.size):
            given = _described("global_buffer" if is_pointer(argument) else "by_value", len(data))
            raise InputError(
                f"argument {argument.name!r} is {given}, but argument {position} of {kernel.plain_name} is "
                f"{_described(slot.value_kind, slot.size)}; check the order of `args` and the dtype"
            )
        kernarg[slot.offset : slot.offset + slot.size] = data
        pointers |= {name: slot.offset + offset for name, offset in inside.items()}
    return bytes(kernarg), pointers


def check_block(launch: Launch, kernel: KernelCode) -> None:
    if kernel.required_block and tuple(kernel.required_block) != launch.block:
        raise InputError(f"block: {kernel.plain_name} was compiled for {list(kernel.required_block)}; use that")
    if math.prod(launch.block) > kernel.max_block:
        raise InputError(
            f"block: {math.prod(launch.block)} work-items are more than the {kernel.max_block} that "
            f"{kernel.plain_name} was compiled for; use fewer, or raise its __launch_bounds__"
        )
    # Triton records only a maximum, but shares its work out among exactly that many work-items, all along x.
    if kernel.from_triton and launch.block != (kernel.max_block, 1, 1):
        raise InputError(
            f"block: {list(launch.block)} does not fit {kernel.plain_name}, which Triton compiled for "
            f"num_warps = {kernel.max_block // kernel.wave_size}; use block = [{kernel.max_block}]"
        )


def cluster_of(launch: Launch, kernel: KernelCode) -> tuple[int, int, int]:
    """The launch's cluster, or the one that the kernel was compiled for."""
    fixed = kernel.cluster_dims if kernel.cluster_dims and all(kernel.cluster_dims) else None
    x, y, z = cluster = launch.cluster or fixed or (1, 1, 1)
    if fixed and tuple(fixed) != tuple(cluster):
        raise InputError(f"cluster: {kernel.plain_name} was compiled for {list(fixed)}; use that, or remove the key")
    if any(groups % size for groups, size in zip(launch.grid, cluster, strict=True)):
        raise InputError(
            f"grid: {list(launch.grid)} is not a whole number of clusters of {list(cluster)}; "
            "`grid` counts workgroups, so make each axis a multiple of the cluster's"
        )
    return x, y, z


def _described(kind: str, size: int) -> str:
    return {"global_buffer": "a buffer", "by_value": f"a value of {size} bytes"}.get(kind, f"a {kind}")


def _fits(argument: Argument, data: bytes, kind: str, size: int) -> bool:
    if len(data) != size:
        return False
    if kind == "global_buffer":
        return not any(data)  # A buffer, a null pointer, or a struct that is one pointer.
    return kind == "by_value" and not is_pointer(argument)


def _packed(argument: Argument) -> tuple[bytes, int, dict[str, int]]:
    """Returns the argument's bytes as C lays them out, its alignment, and the offsets of the pointers in it."""
    if is_pointer(argument):
        return bytes(_POINTER_BYTES), _POINTER_BYTES, {argument.name: 0}
    if not argument.fields:
        value: np.ndarray = np.asarray(scalar_of(argument))
        return value.tobytes(), value.itemsize, {}
    data, alignment = b"", 1
    pointers: dict[str, int] = {}
    for field in argument.fields:
        field_data, field_alignment, inside = _packed(field)
        data += bytes(-len(data) % field_alignment)
        pointers |= {name: len(data) + offset for name, offset in inside.items()}
        data += field_data
        alignment = max(alignment, field_alignment)
    return data + bytes(-len(data) % alignment), alignment, pointers
