"""The simulator's native core, through ctypes. native/sim/include/regress_sim.h describes all of this."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from regress.errors import MachineError

_Triple = c_uint32 * 3

NO_RACE_DETECTION, ACCUMULATE_ONE_BY_ONE = 2, 4


class Status(IntEnum):
    OK = 0
    CRASH = 1
    HANG = 2
    NOT_MODELLED = 3
    BAD_REQUEST = 4
    BAD_RECORD = 5
    OUT_OF_TIME = 6
    OUT_OF_MEMORY = 7


class Launch(Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("arguments", c_char_p),
        ("argument_bytes", c_uint64),
        ("grid", _Triple),
        ("block", _Triple),
        ("cluster", _Triple),
        ("shared_bytes", c_uint32),
        ("flags", c_uint32),
        ("seed", c_uint64),
        ("instruction_budget", c_uint64),
        ("seconds", c_double),
        ("services", c_void_p),
    )


class Access(Structure):
    _fields_ = (("workgroup", _Triple), ("wave", c_uint32), ("action", c_char_p), ("instruction", c_char_p))


class Race(Structure):
    _fields_ = (
        ("space", c_char_p),
        ("name", c_char_p),
        ("offset", c_uint64),
        ("first", Access),
        ("second", Access),
        ("overtook", c_uint32),
        ("text", c_char_p),
    )


class Report(Structure):
    _fields_ = (
        ("instructions", c_uint64),
        ("races", POINTER(Race)),
        ("race_count", c_uint32),
        ("stale_load", c_char_p),
    )


class Unreached(Structure):
    _fields_ = (("kind", c_char_p), ("instruction", c_char_p))


class Coverage(Structure):
    _fields_ = (
        ("instructions", c_uint32),
        ("reached", c_uint32),
        ("unreached", POINTER(Unreached)),
        ("unreached_count", c_uint32),
    )


# The result, and then the parameters.
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "sim_model_version": (c_uint32,),
    "sim_vector_width": (c_char_p,),
    "sim_opcodes": (c_char_p,),
    "sim_device_create": (c_void_p,),
    "sim_device_destroy": (None, c_void_p),
    "sim_error": (c_char_p, c_void_p),
    "sim_map": (c_int, c_void_p, c_char_p, c_uint64, c_void_p, c_uint64, c_uint32),
    "sim_unmap": (None, c_void_p, c_uint64),
    "sim_module_load": (c_int, c_void_p, c_char_p, c_size_t, c_uint64, POINTER(c_void_p)),
    "sim_module_reset": (None, c_void_p),
    "sim_module_add_code": (c_int, c_void_p, c_char_p, c_char_p, c_size_t),
    "sim_module_coverage": (c_int, c_void_p, c_char_p, POINTER(Coverage)),
    "sim_run": (c_int, c_void_p, POINTER(Launch), POINTER(Report)),
}


def native_folder() -> Path:
    """Where the install put the native libraries."""
    package = find_spec("regress_native")
    if package is None or not package.submodule_search_locations:
        raise MachineError("the simulator's native library is missing; install regress again with pip")
    return Path(next(iter(package.submodule_search_locations)))


@cache
def core() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(native_folder() / "libregress_sim.so"))
    except OSError as error:
        raise MachineError(f"cannot load the simulator: {error}; install regress again with pip") from error
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


def model_version() -> int:
    """Changes whenever a seed may give other bits than before."""
    return int(core().sim_model_version())


def vector_width() -> str:
    return str(core().sim_vector_width().decode())


def instruction_families() -> dict[str, list[str]]:
    """The opcodes that are modelled, under the title of each family."""
    lines = (line.partition("\t") for line in core().sim_opcodes().decode().splitlines())
    return {title: [name for name in opcodes.split() if name != "v_dual"] for title, _, opcodes in lines}
