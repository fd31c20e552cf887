"""Builds a kernel's control-flow graph. Each call gets its own copy of the function that it calls."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from regress.isa.code_object import CodeObject, KernelCode
from regress.isa.disassembly import UNDECODED, Instruction
from regress.isa.effects import Effects, effects_of
from regress.isa.flow.graph import Block, Graph, Step, no_step, solve
from regress.isa.flow.spills import Place, moves
from regress.isa.registers import VECTOR_REGISTERS, banks_after

MAX_COPIED_STEPS = 100_000  # Trees of calls grow exponentially. Past this, further calls share one copy.

_GET_PC = {"s_get_pc_i64", "s_getpc_b64"}
_JUMPS = {"s_set_pc_i64", "s_setpc_b64"}
_CALLS = {"s_swap_pc_i64", "s_swappc_b64", "s_call_i64", "s_call_b64"}
_ADDS = {"s_add_nc_u64", "s_add_u32", "s_add_co_u32", "s_add_i32", "s_add_co_i32"}
_UNFOLLOWED = ("s_rfe", "s_cbranch_join", "s_cbranch_g_fork", "s_cbranch_i_fork", "s_add_pc")
_NOT_CODE = {"s_code_end", "v_illegal"}
_CONTROL = ("s_endpgm", "s_trap", "s_barrier", "s_branch", "s_cbranch", UNDECODED)
_LAST_IN_BLOCK = (*_JUMPS, *_CALLS, *_UNFOLLOWED, *_NOT_CODE, *_CONTROL)
_ABORT_TRAP = 2
_PRELOAD_HEADER_BYTES = 256  # Only firmware that cannot preload arguments runs these. LLVM 19 puts a trap there.

Addresses = dict[Place, int]  # The low dwords of code and data addresses, wherever they are held.


class _Call(NamedTuple):
    function: int
    return_address: int | None  # None for a copy that its callers share.
    link: range  # The registers that hold it.


class _Node(NamedTuple):
    calls: tuple[_Call, ...]
    address: int
    banks: int


class Flow(NamedTuple):
    graph: Graph
    instructions: list[Instruction]  # Of the kernel and of the functions that it calls, each once.
    gaps: list[str]  # The places where the code could not be followed.


class Program:
    """The instructions of one code object, which its kernels share."""

    def __init__(self, code: CodeObject, instructions: list[Instruction]) -> None:
        self.code = code
        self.instructions = instructions
        self.wave_size = max((kernel.wave_size for kernel in code.kernels), default=32)
        self.positions = {instruction.address: index for index, instruction in enumerate(instructions)}
        self.pointers = {
            entry.address: entry.target for entry in code.relocations if entry.symbol is None or entry.symbol.defined
        }
        self._targets = {instruction.target for instruction in instructions}
        self._sizes = {kernel.entry: 0 for kernel in code.kernels}
        self._sizes |= {s.address: s.size for s in code.symbols.values() if s.function and s.defined}
        self._starts = sorted(self._sizes)
        self._blocks: dict[tuple[int, int], tuple[list[Step], int]] = {}
        self._effects: dict[tuple[str, int], Effects] = {}

    def flow(self, kernel: KernelCode) -> Flow:
        skips_header = kernel.descriptor.preload_count and self.code.arch.startswith("gfx9")
        return _GraphBuilder(self).build(kernel.entry + (_PRELOAD_HEADER_BYTES if skips_header else 0))

    def block_at(self, address: int, banks: int) -> tuple[list[Step], int]:
        """The steps of the block that starts there, and the VGPR banks after it."""
        key = address, banks
        if key not in self._blocks:
            steps = []
            while True:
                instruction = self.instructions[self.positions[address]]
                if (effects := self._effects.get((instruction.text, banks))) is None:
                    effects = effects_of(instruction, self.code.arch, self.wave_size, banks)
                    self._effects[instruction.text, banks] = effects
                steps.append(Step(instruction, effects))
                if instruction.opcode.startswith("s_set"):
                    banks = banks_after(instruction, self.code.arch, banks)
                address += instruction.size
                ended = instruction.opcode.startswith(_LAST_IN_BLOCK)
                if ended or address in self._targets or address not in self.positions:
                    break
            self._blocks[key] = steps, banks
        return self._blocks[key]

    def functions_at(self, addresses: set[int]) -> list[Instruction]:
        """The whole functions in which those addresses lie, without the padding after them."""
        found: list[Instruction] = []
        for number in sorted({bisect_right(self._starts, address) - 1 for address in addresses} - {-1}):
            start, *later = self._starts[number : number + 2]
            end = start + self._sizes[start] if self._sizes[start] else min(later, default=1 << 64)
            index = self.positions.get(start, len(self.instructions))
            while index < len(self.instructions) and self.instructions[index].address < end:
                found.append(self.instructions[index])
                index += 1
            while found and found[-1].is_padding:
                found.pop()
        return found


class _GraphBuilder:
    """Finds blocks and jump targets together, since a target may be computed many blocks before its jump."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.nodes: list[_Node] = []
        self.numbers: dict[_Node, int] = {}
        self.successors: dict[int, tuple[int, ...]] = {}
        self.returns: dict[int, tuple[_Call, ...]] = {}
        self.continuations: dict[tuple[_Call, ...], set[int]] = defaultdict(set)
        self.entered: dict[tuple[int, int], tuple[_Call, ...]] = {}
        self.gaps: dict[int, str] = {}
        self.size = 0

    def build(self, entry: int) -> Flow:
        if not self._add_blocks(entry, (), [entry], 0):
            graph = Graph([Block([no_step(entry)], ())])
            return Flow(graph, [], [f"there is no instruction at its entry, {entry:#x}"])
        solve(Addresses(), self._leave, lambda old, new: dict(old.items() & new.items()))
        for number, calls in self.returns.items():
            self.successors[number] = tuple(sorted(self.continuations[calls]))
        blocks = [
            Block(self.program.block_at(node.address, node.banks)[0], self.successors.get(number, ()))
            for number, node in enumerate(self.nodes)
        ]
        instructions = self.program.functions_at({node.address for node in self.nodes})
        return Flow(Graph(blocks), instructions, list(dict.fromkeys(self.gaps[at] for at in sorted(self.gaps))))

    def _add_blocks(self, origin: int, calls: tuple[_Call, ...], targets: list[int], banks: int) -> tuple[int, ...]:
        if missing := [address for address in targets if address not in self.program.positions]:
            self.gaps[origin] = f"from {origin:#x} it goes on at {missing[0]:#x}, where no instruction starts"
            return ()
        nodes = [_Node(calls, at, banks if banks and self._needs_banks(at) else 0) for at in targets]
        for node in nodes:
            if self.numbers.setdefault(node, len(self.nodes)) == len(self.nodes):
                self.nodes.append(node)
                self.size += len(self.program.block_at(node.address, node.banks)[0])
        return tuple(self.numbers[node] for node in nodes)

    def _needs_banks(self, address: int) -> bool:
        for instruction, effects in self.program.block_at(address, 0)[0]:
            if instruction.opcode == "s_set_vgpr_msb":
                return False
            if (effects.reads | effects.writes) & VECTOR_REGISTERS:
                break
        return True

    def _leave(self, number: int, known: Addresses) -> dict[int, Addresses]:
        calls, address, banks = self.nodes[number]
        steps, banks = self.program.block_at(address, banks)
        for step in steps[:-1]:
            known = self._track_addresses(step, known)
        last, effects = steps[-1]
        target = self._target(steps[-1], known)
        known = self._track_addresses(steps[-1], known)
        after = last.address + last.size
        if last.opcode in _CALLS and target is not None:
            inner = self.entered.setdefault(
                (number, target), self._enter(calls, _Call(target, after, effects.operands[0]))
            )
            self.successors[number] = self._add_blocks(last.address, inner, [target], banks)
            continuation = self._add_blocks(last.address, calls, [after], banks)
            self.continuations[inner].update(continuation)
            # The callee preserves the registers that the caller goes on to use.
            return {callee: {} for callee in self.successors[number]} | dict.fromkeys(continuation, known)
        if last.opcode in _JUMPS and target is None and calls and effects.operands[0] == calls[-1].link:
            self.returns[number] = calls
            return {}
        self.successors[number] = self._add_blocks(last.address, calls, list(self._next_addresses(last, target)), banks)
        return dict.fromkeys(self.successors[number], known)

    def _enter(self, calls: tuple[_Call, ...], call: _Call) -> tuple[_Call, ...]:
        for depth, outer in enumerate(calls, 1):
            if (outer.function, outer.link) == (call.function, call.link):
                return calls[:depth]  # Recursion is a loop.
        return (*calls, call) if self.size < MAX_COPIED_STEPS else (call._replace(return_address=None),)

    def _next_addresses(self, last: Instruction, target: int | None) -> Iterator[int]:
        name = last.opcode
        if target is not None:
            yield target
            if name.startswith("s_cbranch"):
                yield last.address + last.size
        elif last.undecoded:
            self.gaps[last.address] = f"the disassembler cannot decode 0x{last.encoding} at {last.address:#x}"
        elif name in _NOT_CODE:
            self.gaps[last.address] = f"it runs off the end of its code at {last.address:#x}"
        elif name in _JUMPS or name in _CALLS or name.startswith(_UNFOLLOWED):
            self.gaps[last.address] = f"the target of `{last.text}` at {last.address:#x} cannot be worked out"
        elif not name.startswith("s_endpgm") and not (name == "s_trap" and last.operands[0].value == _ABORT_TRAP):
            yield last.address + last.size

    def _target(self, step: Step, known: Addresses) -> int | None:
        last, effects = step
        if last.opcode == "s_add_pc_i64" and last.operands[0].kind == "int":
            return (last.address + last.size + int(last.operands[0].value)) & 0xFFFF_FFFF
        if last.target is None and (last.opcode in _JUMPS or last.opcode in _CALLS):
            return known.get((effects.operands[-1].start, 0))
        return last.target

    def _track_addresses(self, step: Step, known: Addresses) -> Addresses:
        instruction, effects = step
        name = instruction.opcode
        if not known and name not in _GET_PC:
            return known
        copies, lost = moves(step, known)
        made = {to: known[source] for to, source in copies if source in known}
        if name in _GET_PC:
            made[effects.operands[0].start, 0] = instruction.address + instruction.size
        elif name in _ADDS or name in ("s_load_b64", "s_load_dwordx2"):
            terms = [
                int(operand.value) if operand.kind == "int" else known.get((registers.start, 0))
                for operand, registers in zip(instruction.operands[1:], effects.operands[1:], strict=True)
            ]
            if None not in terms:
                total = sum(filter(None, terms)) & 0xFFFF_FFFF
                if (value := total if name in _ADDS else self.program.pointers.get(total)) is not None:
                    made[effects.operands[0].start, 0] = value
        if not made and not lost:
            return known
        return {place: value for place, value in known.items() if place not in lost} | made
