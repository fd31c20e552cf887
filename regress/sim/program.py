"""A code object whose instructions become steps as waves first reach them."""

from collections.abc import Mapping

from regress.isa.code_object import CodeObject
from regress.isa.disassembly import Instruction, parse_listing
from regress.sim.catalog import builders
from regress.sim.decoding import Decoding, Step
from regress.sim.faults import Crash, Unsupported
from regress.sim.lanewise import dual_step
from regress.sim.settings import checked_settings


class Program:
    """Holds nothing of any launch, so one serves them all."""

    def __init__(self, code_object: CodeObject, listing: str, settings: Mapping[str, object] = {}) -> None:
        self.code_object = code_object
        self.settings = checked_settings(settings, code_object.origin)
        self.instructions = {instruction.address: instruction for instruction in parse_listing(listing)}
        self._codes: dict[tuple[int, int], Code] = {}

    def code(self, mode: int, vgprs: int) -> "Code":
        if (mode, vgprs) not in self._codes:
            self._codes[mode, vgprs] = Code(self, mode, vgprs)
        return self._codes[mode, vgprs]

    def describe(self, address: int) -> str:
        instruction = self.instructions.get(address)
        return describe(instruction) if instruction else f"{address:#x}"


class Code(dict[int, tuple[Step, int]]):
    """The step at each address, and the address after it, for one value of MODE."""

    def __init__(self, program: Program, mode: int, vgprs: int) -> None:
        super().__init__()
        self.program = program
        self.mode = mode
        self.vgprs = vgprs
        self.decodings: dict[int, Decoding] = {}

    def with_mode(self, mode: int) -> "Code":
        return self.program.code(mode, self.vgprs)

    def __missing__(self, address: int) -> tuple[Step, int]:
        instruction = self.program.instructions.get(address)
        if instruction is None:
            raise Crash("jump to an address where no instruction starts")
        if instruction.undecoded:
            raise Unsupported(f"the disassembler cannot decode the word {instruction.encoding}; use a newer toolchain")
        op = self._decoding(instruction)
        if instruction.dual:
            other = self._decoding(instruction.dual)
            step = dual_step(op, other, builders())
            other.check_modifiers()
            op.reads |= other.reads
        elif instruction.opcode in builders():
            step = builders()[instruction.opcode](op)
        else:
            raise Unsupported(f"the simulator does not model {instruction.opcode}")
        op.check_modifiers()
        self.decodings[address] = op
        self[address] = step, address + instruction.size
        return self[address]

    def _decoding(self, instruction: Instruction) -> Decoding:
        return Decoding(instruction, self.mode, self.vgprs, self.program.settings)


def describe(instruction: Instruction) -> str:
    source = f" ({instruction.source})" if instruction.source else ""
    return f"`{instruction.text}` at {instruction.address:#x}{source}"
