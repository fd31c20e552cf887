"""Code objects as flat records, which hold all that the native core needs for a launch.

A module record has the image, the symbols and each kernel's descriptor and arguments. A code record has the
instructions of one kernel and of the functions that it may call. Both are MessagePack arrays, which
native/sim/machine/module.cpp and native/sim/decode read in the same order.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.msgpack import encode

from regress.isa.code_object import CodeObject, KernelCode
from regress.isa.counters import Counter, slots_of, waits_of
from regress.isa.disassembly import Instruction, Modifier, Operand
from regress.isa.registers import NULL, SGPR, registers_named
from regress.sim.landmarks import ARCH, can_acquire, landmarks_of, polling_loads

RECORD_FORMAT = 1  # Raise it, and its twin in record_reader.h, whenever a code object would get other records.

_COUNTERS = (Counter.LOAD, Counter.STORE, Counter.DS, Counter.KM, Counter.ASYNC, Counter.TENSOR)
_NO_WAIT = 0xFF
_VGPR, _SGPR, _INTEGER, _FLOAT, _NAME = range(5)
_ABS64, _RELATIVE64 = 3, 13


def module_record(code_object: CodeObject) -> bytes:
    segments = [(each.address, each.size, each.data, each.writable) for each in code_object.segments]
    relocations = [
        (each.address, (each.addend + (each.symbol.address if each.symbol else 0)) % 2**64)
        for each in code_object.relocations
    ]
    symbols = [(each.name, each.address, each.size) for each in code_object.symbols.values() if each.defined]
    kernels = [_kernel(kernel) for kernel in code_object.kernels]
    return encode((RECORD_FORMAT, segments, relocations, _why_unlinked(code_object), symbols, kernels))


def code_record(own: range, entry: int, instructions: Sequence[Instruction]) -> bytes:
    """`own` are the addresses of the kernel's own function, among those of `instructions`."""
    polls = polling_loads(instructions)
    lines = [
        (each.address, each.size, each.text, each.source, each.address in polls, _details(each))
        for each in instructions
    ]
    kernel = [each for each in instructions if each.address in own]
    while kernel and kernel[-1].is_padding:
        kernel.pop()
    end = kernel[-1].address + kernel[-1].size if kernel else own.start
    acquires = bool(polls) or any(map(can_acquire, instructions))
    return encode((RECORD_FORMAT, own.start, end, acquires, lines, landmarks_of(kernel, entry, polls)))


def _why_unlinked(code_object: CodeObject) -> str:
    for relocation in code_object.relocations:
        if relocation.kind not in (_ABS64, _RELATIVE64):
            return f"the simulator does not model relocations of type {relocation.kind}"
        if relocation.symbol and not relocation.symbol.defined:
            return f"the code object needs {relocation.symbol.name}, which it does not define"
    return ""


def _kernel(kernel: KernelCode) -> tuple[object, ...]:
    descriptor = kernel.descriptor
    return (
        *(kernel.name, kernel.entry, kernel.lds_bytes, kernel.scratch_bytes, kernel.kernarg_bytes),
        *(descriptor.rsrc1, descriptor.rsrc2, descriptor.properties, descriptor.preload),
        *(kernel.wave_size, kernel.max_block, kernel.required_block or (0, 0, 0), kernel.cluster_dims or (0, 0, 0)),
        [(argument.offset, argument.size, argument.value_kind) for argument in kernel.arguments],
    )


def _details(instruction: Instruction) -> bytes:
    """Encoded apart, so that the core reads only those of the instructions that a wave reaches."""
    return encode([_half(each) for each in (instruction, instruction.dual) if each])


def _half(instruction: Instruction) -> tuple[object, ...]:
    slots = [slot for slot in slots_of(instruction, ARCH) if slot.counter in _COUNTERS]
    waits = waits_of(instruction)
    return (
        instruction.opcode,
        instruction.words,
        [_operand(operand) for operand in instruction.operands],
        [_modifier(*each) for each in instruction.modifiers.items()],
        [(_COUNTERS.index(counter), 2 if stream == "async store" else int(bool(stream))) for counter, stream in slots],
        [waits.get(counter, _NO_WAIT) for counter in _COUNTERS],
        -1 if instruction.target is None else instruction.target,
    )


@lru_cache(1 << 12)
def _operand(operand: Operand) -> tuple[object, ...]:
    kind, index, count = {"v": _VGPR, "int": _INTEGER, "float": _FLOAT}.get(operand.kind, _NAME), operand.index, 1
    registers = range(NULL, NULL + 1) if operand.text == "null" else registers_named(operand.text)
    if kind == _VGPR:
        count = operand.count
    elif registers and registers.start >= SGPR and operand.text != "src_scc":
        kind, index, count = _SGPR, registers.start - SGPR, len(registers)
    value, real = (0, operand.value) if kind == _FLOAT else (operand.value, 0.0)
    return kind, operand.text, index, count, value, real, operand.half == "h", operand.neg, operand.abs, operand.sext


def _modifier(name: str, value: Modifier) -> tuple[object, ...]:
    if isinstance(value, str):
        return name, value, ()
    return name, "", value if isinstance(value, tuple) else (int(value),)
