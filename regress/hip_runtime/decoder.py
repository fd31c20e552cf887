"""Decodes code objects for the simulated HIP runtime, which starts this as `python -m ... OBJDUMP`.

A request on stdin is two sizes, a kernel's name and an image: a code object or a bundle. The reply on stdout is a
HIP status, a size, and then the kernel's code record, or the module record if there is no name, or else a message.
native/hip/decoder.cpp is the other side.
"""

import os
import struct
import sys
from functools import lru_cache

from regress.errors import InputError, MachineError
from regress.isa.code_object import CodeObject, read_code_object
from regress.isa.containers import code_objects_in
from regress.isa.disassembly import disassemble, parse_listing
from regress.sim.decoding import kernel_instructions
from regress.sim.landmarks import ARCH
from regress.sim.records import code_record, module_record
from regress.targets import is_gfx1250

_TWO_NUMBERS = struct.Struct("<QQ")
_ORIGIN = "the program's device code"
_SUCCESS, _INVALID_IMAGE, _NO_BINARY_FOR_GPU, _UNKNOWN = 0, 200, 209, 999


class _OtherTargetError(Exception):
    pass


def serve(objdump: str) -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while len(sizes := requests.read(_TWO_NUMBERS.size)) == _TWO_NUMBERS.size:
        kernel, image = (requests.read(size) for size in _TWO_NUMBERS.unpack(sizes))
        status, reply = _reply(image, kernel.decode(errors="replace"), objdump)
        replies.write(_TWO_NUMBERS.pack(status, len(reply)) + reply)
        replies.flush()


def _reply(image: bytes, kernel: str, objdump: str) -> tuple[int, bytes]:
    try:
        return _SUCCESS, _record(image, kernel, objdump)
    except _OtherTargetError as error:
        return _NO_BINARY_FOR_GPU, str(error).encode()
    except InputError as error:
        return _INVALID_IMAGE, str(error).encode()
    except (MachineError, OSError) as error:
        return _UNKNOWN, str(error).encode()


def _record(image: bytes, name: str, objdump: str) -> bytes:
    data, code_object = _code_object_in(image)
    if not name:
        return module_record(code_object)
    kernel = code_object.kernel(name)
    own, instructions = kernel_instructions(
        code_object, kernel, lambda span: parse_listing(disassemble(data, ARCH, objdump, span))
    )
    return code_record(own, kernel.entry, instructions)


@lru_cache(4)
def _code_object_in(image: bytes) -> tuple[bytes, CodeObject]:
    """Code for the processor itself is preferred to generic code, as in the real runtime."""
    found = [(data, read_code_object(data, _ORIGIN)) for data in code_objects_in(image, _ORIGIN)]
    if fitting := [each for each in found if is_gfx1250(each[1].arch)]:
        return min(fitting, key=lambda each: each[1].arch != ARCH)
    targets = ", ".join(sorted({code_object.arch for _, code_object in found}))
    raise _OtherTargetError(f"{_ORIGIN} is for {targets}, and the simulator is a {ARCH}; build it for {ARCH}")


if __name__ == "__main__":
    # The program must not find a child that it did not start, and might wait for.
    if os.fork() == 0:
        serve(sys.argv[1])
    os._exit(0)
