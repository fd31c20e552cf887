"""Machine code to instructions, by way of llvm-objdump. The simulator and the static checks both read these."""

import re
import subprocess
import tempfile
from functools import cache, lru_cache
from typing import Literal

import msgspec

from regress.errors import MachineError
from regress.isa.encodings import with_llvm_encodings
from regress.targets import instruction_set_of, is_gfx1250, processor_of

UNDECODED = ".long"
_MACHINE_OFFSET, _GFX1250_MACHINE = 48, b"\x49"  # The low byte of the ELF header's e_flags.

OperandKind = Literal["v", "s", "a", "ttmp", "int", "float", "name"]
Modifier = bool | int | str | tuple[int, ...]


class NotDisassembled(MachineError):
    """The disassembler ran, and refused the code object."""


class Operand(msgspec.Struct, frozen=True, gc=False):
    """A run of registers, a number, or a name such as `vcc_lo`, `off`, `null` or `hwreg(...)`."""

    kind: OperandKind
    text: str  # Without negation, absolute value and half.
    index: int = 0  # The first register, as encoded: below 256.
    count: int = 1
    bank: int = 0  # What objdump says that the last `s_set_vgpr_msb` above adds to `index`: 0, 256, 512, 768.
    half: str = ""  # "l" or "h" on a 16-bit operand.
    value: int | float = 0  # As printed: "-1" is -1, "0xffffffff" is 4294967295, "0.5" is a float.
    neg: bool = False
    abs: bool = False
    sext: bool = False


class Instruction(msgspec.Struct, frozen=True, gc=False):
    address: int
    size: int
    encoding: str  # The dwords in hexadecimal; see `words`.
    text: str
    mnemonic: str  # As printed, with any `_e32`, `_e64` or `_dpp`.
    opcode: str  # Without those.
    operands: tuple[Operand, ...]
    modifiers: dict[str, Modifier]  # `offset:16` is 16, `op_sel:[0,1]` is (0, 1), `clamp` is True. Shared: read only.
    dual: "Instruction | None" = None  # The second half of a VOPD pair; this record is the first.
    target: int | None = None  # Where a direct branch goes.
    function: str = ""  # The symbol above it.
    source: str = ""  # "file:line", where there is debug information.

    @property
    def words(self) -> tuple[int, ...]:
        return tuple(int(word, 16) for word in self.encoding.split())

    @property
    def undecoded(self) -> bool:
        """The disassembler gave up on this dword, so it may have misread the next few as well."""
        return self.mnemonic == UNDECODED

    @property
    def is_padding(self) -> bool:
        """Whether it can be filler after a function. Between sections the linker leaves zeros, which gfx9 decodes."""
        return self.text in ("s_nop 0", "s_code_end") or self.encoding == "00000000"


_Parts = tuple[str, str, tuple[Operand, ...], dict[str, Modifier]]

_LINE = re.compile(r"^(?:\t(.*)// ([0-9A-F]+): ([0-9A-F ]*[0-9A-F]).*|(.+))", re.MULTILINE)
_SYMBOL = re.compile(r"[0-9a-f]+ <(.*)>:$")
_SOURCE = re.compile(r"; (.*:\d+)(?: \(discriminator \d+\))?$")
_BANK = re.compile(r" ?/\*v\[?(\d+)[^*]*\*/")
_TOKEN = re.compile(r"(?:[^\s,(\[]+|\([^()]*(?:\([^()]*\)[^()]*)*\)|\[[^\]]*\])+,?")
_REGISTER = re.compile(r"(v|s|a|ttmp)(?:(\d+)|\[(\d+):(\d+)\])(?:\.([lh]))?$")
_NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]+|\d+)$")
_FLOAT = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?$")
_WRAPPED = re.compile(r"(neg|abs|sext|lit|lit64)\((.*)\)$")
_SUFFIX = re.compile(r"(?:_e32|_e64|_dpp|_sdwa)+$")
_MODIFIER = re.compile(r"\w+:")
_FIELD = re.compile(r"(\w+)\((\w+)\)")
_FIELD_LISTS = frozenset({"s_waitcnt", "s_delay_alu", "s_wait_alu", "s_waitcnt_depctr"})
_RELATIVE = ("s_branch", "s_cbranch_scc", "s_cbranch_vcc", "s_cbranch_exec", "s_cbranch_cdbg", "s_call_")


def disassemble(data: bytes, arch: str, objdump: str, span: range | None = None) -> str:
    """The listing of a code object, or of those addresses in it, with source lines where it has debug information."""
    listing = _objdump(data, arch, objdump, span)
    while is_gfx1250(arch) and (rewritten := with_llvm_encodings(data, listing)) != data:
        data, listing = rewritten, _objdump(rewritten, arch, objdump, span)
    return listing


def _objdump(data: bytes, arch: str, objdump: str, span: range | None) -> str:
    command = [objdump, "--disassemble", "--disassemble-zeroes"]
    if span:
        command += [f"--start-address={span.start}", f"--stop-address={span.stop}"]
    if b"debug_line" in data:
        command.append("--line-numbers")
    if instruction_set_of(arch) != processor_of(arch):  # LLVM 22 does not know these targets by name or number.
        data = data[:_MACHINE_OFFSET] + _GFX1250_MACHINE + data[_MACHINE_OFFSET + 1 :]
    if arch.startswith(("gfx11", "gfx12")):
        command.append("--mattr=+real-true16")  # Without it `.h` operands are silently dropped.
    with tempfile.TemporaryFile() as output:  # Objdump writes line by line, which through a pipe takes twice as long.
        try:
            done = subprocess.run([*command, "-"], input=data, stdout=output, stderr=subprocess.PIPE, check=False)
        except OSError as error:
            raise MachineError(f"cannot run {objdump}: {error.strerror}") from error
        output.seek(0)
        listing = output.read()
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        reason = "it crashed" if done.returncode < 0 else reason
        raise NotDisassembled(
            f"{objdump} cannot read this {arch} code ({reason}); it is damaged, or needs a newer LLVM"
        )
    return listing.decode(errors="replace")


def parse_listing(text: str) -> list[Instruction]:
    instructions = []
    function = source = ""
    for code, place, encoding, other in _LINE.findall(text):
        if place:
            instructions.append(_instruction(code.strip(), int(place, 16), encoding, function, source))
        elif symbol := _SYMBOL.match(other):
            function, source = symbol[1], ""
        elif line := _SOURCE.match(other):
            source = "" if line[1].endswith(":0") else line[1]
    return instructions


def _instruction(text: str, address: int, encoding: str, function: str, source: str) -> Instruction:
    size = (len(encoding) - encoding.count(" ")) // 2
    first, dual, target = text, None, None
    if " :: " in text:
        first, _, second = text.partition(" :: ")
        dual = Instruction(address, size, encoding, second, *_parts(second))
    mnemonic, opcode, operands, modifiers = _parts(first)
    if mnemonic.startswith(_RELATIVE):
        target = address + 4 + 4 * ((int(encoding[4:8], 16) ^ 0x8000) - 0x8000)
    return Instruction(
        address, size, encoding, text, mnemonic, opcode, operands, modifiers, dual, target, function, source
    )


@lru_cache(maxsize=1 << 15)
def _parts(text: str) -> _Parts:
    mnemonic, _, rest = text.partition(" ")
    if mnemonic.startswith((".", "<")) or "/*invalid" in rest or "/*Invalid" in rest:
        return UNDECODED, UNDECODED, (), {}
    if mnemonic in _FIELD_LISTS and "(" in rest:
        return mnemonic, mnemonic, (), {name: _modifier(value) for name, value in _FIELD.findall(rest)}
    if "/*" in rest:
        rest = _BANK.sub(r"@\1@", rest)
    # Commas separate the operands, and spaces the modifiers after them. Neither counts inside brackets.
    tokens = _TOKEN.findall(rest) if "(" in rest else rest.split()
    count = 1 + (sum(token.endswith(",") for token in tokens) if "(" in rest else rest.count(", "))
    if count <= len(tokens) and _MODIFIER.match(tokens[count - 1]):
        count -= 1
    modifiers = dict(map(_named_modifier, tokens[count:]))
    return mnemonic, _opcode(mnemonic), tuple(map(_operand, tokens[:count])), modifiers


@cache
def _opcode(mnemonic: str) -> str:
    return _SUFFIX.sub("", mnemonic) if mnemonic.startswith("v_") else mnemonic


@lru_cache(maxsize=1 << 12)
def _named_modifier(token: str) -> tuple[str, Modifier]:
    name, colon, value = token.partition(":")
    return name, _modifier(value) if colon else True


def _modifier(text: str) -> Modifier:
    if _NUMBER.match(text):
        return int(text, 0)
    if re.fullmatch(r"\[\d+(,\d+)*\]", text):
        return tuple(int(item) for item in text[1:-1].split(","))
    return text


@lru_cache(maxsize=1 << 14)
def _operand(token: str) -> Operand:
    text = token.removesuffix(",")
    if _NUMBER.match(text):
        return Operand("int", text, value=int(text, 0))
    if _FLOAT.match(text):
        return Operand("float", text, value=float(text))
    if text.startswith("-"):
        return msgspec.structs.replace(_operand(text[1:]), neg=True)
    if "@" in text:
        before, real, after = text.split("@")
        return msgspec.structs.replace(_operand(before + after), bank=int(real) & ~0xFF)
    if text.startswith("|"):
        return msgspec.structs.replace(_operand(text[1:-1]), abs=True)
    if wrapped := _WRAPPED.match(text):
        inner = _operand(wrapped[2])
        return inner if wrapped[1].startswith("lit") else msgspec.structs.replace(inner, **{wrapped[1]: True})
    if register := _REGISTER.match(text):
        kind: OperandKind = register[1]  # type: ignore[assignment]
        first = int(register[2] or register[3])
        count = int(register[4] or first) - first + 1
        return Operand(kind, text.partition(".")[0], first, count, half=register[5] or "")
    return Operand("name", text)
