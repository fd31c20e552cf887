"""The stand-in runtime's modules and launches. A launch runs in the simulator, on the raw memory of the C side.

Launches are numbered from 0 across all processes. $STAND_IN_STATE/fault-N makes launch N go wrong as it says.
"""

import ctypes
import fcntl
import os
import signal
import struct
import sys
import time
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from regress.isa.code_object import read_code_object
from regress.isa.disassembly import disassemble, parse_listing
from regress.sim.library import Status
from regress.sim.program import Dispatch, Memory, Program
from regress.sim.records import code_record, module_record

SUCCESS, INVALID_VALUE, NOT_FOUND, ILLEGAL_ADDRESS, LAUNCH_FAILURE = 0, 1, 500, 700, 719
STATE = Path(os.environ["STAND_IN_STATE"])
MEMORY_FAULT = (
    "Memory access fault by GPU node-2 (Agent handle: 0x55d0) on address 0x7f00. Reason: Page not present or "
    "supervisor privilege."
)


class Buffer(ctypes.Structure):
    _fields_ = (("address", c_uint64), ("data", POINTER(ctypes.c_ubyte)), ("size", c_size_t))


library = ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so")
buffers = (Buffer * 64).in_dll(library, "buffers")
handles = [None]


def exported(*argument_types):
    def export(function):
        callback = ctypes.CFUNCTYPE(c_int, *argument_types)(function)
        c_void_p.in_dll(library, function.__name__).value = ctypes.cast(callback, c_void_p).value
        return callback

    return export


def hand_out(thing, place):
    place[0] = len(handles)
    handles.append(thing)
    return SUCCESS


@exported(c_void_p, POINTER(c_void_p))
def load_module(image, module):
    """No length is given. The section table comes last."""
    table, entry_size, entries = struct.unpack("<40xQ10xHH", ctypes.string_at(image, 62))
    data = ctypes.string_at(image, table + entry_size * entries)
    code = read_code_object(data, "the module")
    instructions = parse_listing(disassemble(data, code.arch, os.environ["STAND_IN_OBJDUMP"]))
    program = Program(module_record(code), lambda name: code_record(range(0), 0, instructions))
    return hand_out((program, code), module)


@exported(c_void_p, c_char_p, POINTER(c_void_p))
def find_function(module, name, function):
    program, code = handles[module]
    kernels = [kernel for kernel in code.kernels if kernel.name == name.decode()]
    return hand_out((program, kernels[0]), function) if kernels else NOT_FOUND


@exported(c_int, c_void_p, POINTER(c_uint), c_void_p, c_size_t)
def launch(gpu, function, shape, kernarg, size):
    number = record(gpu)
    return injected(number, gpu) or simulated(number, handles[function], shape[:7], ctypes.string_at(kernarg, size))


def record(gpu):
    """Adds a line to the log that all processes share, and gives how many launches came before."""
    with open(STATE / "log", "a") as log, open(STATE / "count", "ab") as counter:
        fcntl.flock(log, fcntl.LOCK_EX)
        number = counter.seek(0, os.SEEK_END)
        counter.write(b".")
        log.write(f"{gpu} {os.getpid()}\n")
    return number


def injected(number, gpu):
    if (STATE / f"lost-{gpu}").exists():
        return LAUNCH_FAILURE
    fault = STATE / f"fault-{number}"
    kind, _, text = fault.read_text().partition(" ") if fault.exists() else ("", "", "")
    if kind == "print":
        print(text, file=sys.stderr, flush=True)
    elif kind == "abort":
        print(MEMORY_FAULT, file=sys.stderr, flush=True)
        os.abort()
    elif kind == "ecc":  # HIP 7 gives a memory fault's status, and prints the reason only on request.
        if os.environ.get("HIP_SKIP_ABORT_ON_GPU_ERROR") != "0":
            return ILLEGAL_ADDRESS
        print(MEMORY_FAULT.partition("Reason")[0] + "Reason: DRAM ECC failure.", file=sys.stderr, flush=True)
        os.abort()
    elif kind == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif kind == "status":
        return int(text)
    elif kind == "hang":
        time.sleep(3600)
    elif kind == "lose":
        (STATE / f"lost-{gpu}").touch()
    return {"sticky": ILLEGAL_ADDRESS, "lose": LAUNCH_FAILURE}.get(kind)


def simulated(seed, function, shape, kernarg):
    program, kernel = function
    memory = [
        Memory("a buffer", each.address, np.ctypeslib.as_array(each.data, (each.size,)))
        for each in buffers
        if each.data
    ]
    run = program.run(Dispatch(kernel.name, kernarg, tuple(shape[:3]), tuple(shape[3:6]), shape[6]), memory, seed)
    if run.status is Status.CRASH:
        return ILLEGAL_ADDRESS
    if run.status is Status.HANG:
        time.sleep(3600)
    if run.status:
        print(run.message, file=sys.stderr)
        return INVALID_VALUE
    return SUCCESS
