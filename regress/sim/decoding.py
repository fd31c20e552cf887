"""Decodes one kernel of a code object into records, and keeps them in the cache."""

from collections.abc import Callable
from itertools import pairwise

from regress.cache import CacheEntry, cache_folder, has_blob, read_blob, read_entry, store_blob, write_entry
from regress.isa.code_object import CodeObject, KernelCode, read_code_object
from regress.isa.disassembly import Instruction, disassemble, parse_listing
from regress.isa.registers import registers_named
from regress.model import digest_of
from regress.sim.landmarks import ARCH
from regress.sim.records import RECORD_FORMAT, code_record, module_record

_CALLS = ("s_swap_pc_i64", "s_set_pc_i64", "s_call_i64", "s_add_pc_i64")
_RETURN = "s_set_pc_i64 s[30:31]"

Disassembler = Callable[[range], list[Instruction]]  # Gives the instructions at these addresses.


class DecodedKernel(CacheEntry):
    """The digests of its records' blobs."""

    module: str
    code: str
    needs_cluster: bool


def decoded_kernel(artifact: str, entry: str | None, objdump: str, origin: str) -> DecodedKernel:
    """`artifact` is the digest of the code object's blob."""
    path = cache_folder("decoded") / digest_of([RECORD_FORMAT, artifact, entry, objdump])
    decoded = read_entry(path, DecodedKernel)
    if decoded and has_blob(decoded.module) and has_blob(decoded.code):
        return decoded
    data = read_blob(artifact)
    code_object = read_code_object(data, origin)
    kernel = code_object.kernel(entry)
    own, instructions = kernel_instructions(
        code_object, kernel, lambda span: parse_listing(disassemble(data, ARCH, objdump, span))
    )
    module, code = module_record(code_object), code_record(own, kernel.entry, instructions)
    decoded = DecodedKernel(store_blob(module), store_blob(code), _needs_cluster(kernel, instructions))
    write_entry(path, decoded)
    return decoded


def kernel_instructions(
    code_object: CodeObject, kernel: KernelCode, instructions_in: Disassembler
) -> tuple[range, list[Instruction]]:
    """The addresses of the kernel's own function, and its instructions with those of all that it may call."""
    entries = {each.entry for each in code_object.kernels}
    functions = {each.address for each in code_object.symbols.values() if each.function and each.defined}
    ends = {each.address + len(each.data) for each in code_object.segments if each.executable}
    # Hand-written kernels mark inner labels as functions, and may run on into them.
    is_sized = any(each.address == kernel.entry and each.size for each in code_object.symbols.values())
    own = _span(kernel.entry, entries | ends | (functions if is_sized else set()))
    instructions = instructions_in(own)
    if not any(each.opcode in _CALLS for each in instructions):
        return own, instructions
    others: dict[int, list[Instruction]] = {}
    covered = 0
    for start in sorted(functions - entries):
        if start >= covered and start not in own:
            span = _span(start, entries | ends)
            others |= _by_function(instructions_in(span), functions)
            covered = span.stop
    called = [each for start in _called(instructions, others) for each in others[start]]
    return own, sorted(instructions + called, key=lambda each: each.address)


def _by_function(instructions: list[Instruction], starts: set[int]) -> dict[int, list[Instruction]]:
    functions: dict[int, list[Instruction]] = {}
    current: list[Instruction] = []
    for each in instructions:
        if each.address in starts:
            current = functions[each.address] = []
        current.append(each)
    return functions


def _called(kernel: list[Instruction], functions: dict[int, list[Instruction]]) -> set[int]:
    """The functions that the kernel can reach. After a call through a pointer, that is all of them."""
    called: set[int] = set()
    waiting = [kernel]
    while waiting:
        instructions = waiting.pop()
        targets = _call_targets(instructions, is_kernel=instructions is kernel)
        if targets is None:
            return set(functions)
        new = targets.intersection(functions) - called
        called |= new
        waiting += (functions[start] for start in new)
    return called


def _call_targets(instructions: list[Instruction], is_kernel: bool) -> set[int] | None:
    """The addresses that the code makes from its own. None if it jumps to any other."""
    targets: set[int] = set()
    holding: set[range] = set()  # The pairs of SGPRs that hold one.
    for before, each in pairwise(instructions):
        if not each.opcode.startswith(("s_", "v_read")) or not each.operands:
            continue
        first, last = registers_named(each.operands[0].text), each.operands[-1]
        if each.opcode in _CALLS:
            returns = not is_kernel and each.text == _RETURN
            if not returns and registers_named(last.text) not in holding:
                return None
        elif (before.opcode, each.opcode, last.kind) == ("s_get_pc_i64", "s_add_nc_u64", "int"):
            targets.add((each.address + int(last.value)) % 2**64)
            holding.add(first)
        else:
            holding = {pair for pair in holding if pair.stop <= first.start or first.stop <= pair.start}
    return targets


def _span(start: int, boundaries: set[int]) -> range:
    return range(start, min((each for each in boundaries if each > start), default=start))


def _needs_cluster(kernel: KernelCode, instructions: list[Instruction]) -> bool:
    """Triton does not record `num_ctas`. Code for one workgroup asks IB_STS2 before it trusts the cluster's fields."""
    texts = [each.text for each in instructions]
    return (
        kernel.from_triton and any("ttmp6" in text for text in texts) and not any("IB_STS2" in text for text in texts)
    )
