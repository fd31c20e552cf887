"""Reads an AMDGPU code object: its kernels, their descriptors and metadata, and what a loader needs."""

import hashlib
import io
import re
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import msgspec
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from regress.errors import InputError
from regress.model import Record
from regress.targets import processor_of, runs_on

ELF_MAGIC = b"\x7fELF"
_AMDGPU_MACHINE = (224).to_bytes(2, "little")
_METADATA_NOTE = 32  # NT_AMDGPU_METADATA
_DESCRIPTOR = struct.Struct("<IIIxxxxq20xIIIHHxxxx")


class KernelArgument(Record, rename=lambda name: f".{name}"):
    offset: int
    size: int
    value_kind: str  # "global_buffer", "by_value", "hidden_block_count_x", ...
    name: str | None = None  # HIP compilers mostly leave it out.


class Descriptor(Record):
    """The 64 bytes that tell the hardware how to start a kernel."""

    address: int
    lds_bytes: int
    scratch_bytes: int
    kernarg_bytes: int
    entry_offset: int
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    preload: int

    @property
    def user_sgprs(self) -> tuple[tuple[str, int], ...]:
        """What the first SGPRs hold at entry, in order, each with its number of dwords."""
        kinds = (
            ("private_segment_buffer", 4),
            ("dispatch_ptr", 2),
            ("queue_ptr", 2),
            ("kernarg_ptr", 2),
            ("dispatch_id", 2),
            ("flat_scratch_init", 2),
            ("private_segment_size", 1),
        )
        return tuple(kind for bit, kind in enumerate(kinds) if self.properties & (1 << bit))

    @property
    def preload_count(self) -> int:
        """The kernarg dwords that follow `user_sgprs`, from dword `preload_first` on."""
        return self.preload & 0x7F

    @property
    def preload_first(self) -> int:
        return self.preload >> 7

    @property
    def workitem_axes(self) -> int:
        """How many of x, y and z are packed into v0."""
        return ((self.rsrc2 >> 11) & 3) + 1


class KernelCode(Record):
    name: str  # As in the symbol table, so mangled for C++.
    entry: int
    descriptor: Descriptor
    arguments: tuple[KernelArgument, ...]  # Including the hidden arguments.
    kernarg_bytes: int
    max_block: int
    required_block: tuple[int, ...] | None
    cluster_dims: tuple[int, ...] | None  # Set if the kernel fixes the size of its cluster.
    wave_size: int
    lds_bytes: int
    scratch_bytes: int
    vgprs: int
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    from_triton: bool = False
    block_is_inferred: bool = False  # Then `max_block` is only what its LDS has room for.

    @property
    def plain_name(self) -> str:
        return plain_name(self.name)


class Segment(Record):
    address: int
    size: int  # In memory. What `data` does not cover is zero.
    data: bytes
    writable: bool
    executable: bool


class Symbol(Record):
    name: str
    address: int
    size: int
    function: bool
    defined: bool


class Relocation(Record):
    address: int
    kind: int  # R_AMDGPU_*: 3 is ABS64 (symbol + addend), 13 is RELATIVE64 (base + addend).
    symbol: Symbol | None
    addend: int

    @property
    def target(self) -> int:
        return self.addend + (self.symbol.address if self.symbol else 0)


class CodeObject(Record):
    origin: str
    arch: str
    kernels: tuple[KernelCode, ...]
    segments: tuple[Segment, ...]
    symbols: dict[str, Symbol]
    relocations: tuple[Relocation, ...]
    code_digest: str  # Of the machine code, constant data and descriptors, without names and versions.
    features: tuple[str, ...] = ()  # Those that it was built for, such as "xnack+". Any other may be on or off.
    tools: tuple[str, ...] = ()  # The versions of its compiler and linker, as `.comment` gives them.

    @property
    def target(self) -> str:
        return ":".join((self.arch, *self.features))

    def suits(self, target: str) -> bool:
        """A feature that either side leaves unstated fits both of its settings."""
        features = target.split(":")[1:]
        clashes = (ours != theirs and ours[:-1] == theirs[:-1] for ours in self.features for theirs in features)
        return runs_on(self.arch, processor_of(target)) and not any(clashes)

    def kernel(self, entry: str | None) -> KernelCode:
        """The kernel with that mangled or plain name, or the only one."""
        found = list(self.kernels) if entry is None else kernels_named(entry, self.kernels)
        if len(found) == 1:
            return found[0]
        if not self.kernels:
            raise InputError(f"{self.origin}: there is no kernel in it; is the function marked __global__?")
        names = short_names(kernel.name for kernel in found or self.kernels).values()
        if entry is None:
            fault = f"there are {len(found)} kernels in it"
        else:
            fault = f"{len(found)} kernels are named {entry!r}" if found else f"no kernel is named {entry!r}"
        raise InputError(f"{self.origin}: {fault}; set `entry` to one of {', '.join(names)}")


_WorkItems = Annotated[int, msgspec.Meta(ge=0, le=1024)]  # 0 means that nothing is stated.


class _KernelNote(Record, rename=lambda name: f".{name}"):
    name: str
    symbol: str
    args: tuple[KernelArgument, ...] = ()
    kernarg_segment_size: int = 0
    max_flat_workgroup_size: _WorkItems = 0
    reqd_workgroup_size: tuple[_WorkItems, _WorkItems, _WorkItems] = (0, 0, 0)
    uniform_work_group_size: int | bool = 0
    cluster_dims: tuple[int, ...] | None = None
    wavefront_size: Literal[32, 64] = 64
    vgpr_count: int = 0
    agpr_count: int = 0
    sgpr_count: int = 0
    vgpr_spill_count: int = 0
    sgpr_spill_count: int = 0


class _Note(Record, rename=lambda name: f"amdhsa.{name}"):
    kernels: tuple[_KernelNote, ...] = ()
    target: str = ""


# The low byte of e_flags. Only hand-written code objects need it: the others name their target in the note.
_ARCH_BY_FLAGS = {
    0x3F: "gfx90a",
    0x48: "gfx1200",
    0x49: "gfx1250",
    0x4C: "gfx942",
    0x4E: "gfx1201",
    0x4F: "gfx950",
    0x5B: "gfx12-5-generic",
    0xEB: "gfx1250-strict",
}


def plain_name(symbol: str) -> str:
    """`_ZN2ck4gemmILi4EEEvPf` is `ck::gemm`: the qualified name, without template or call arguments."""
    start = re.match(r"_Z(N?)", symbol)
    if not start:
        return symbol
    parts: list[str] = []
    rest = symbol[start.end() :]
    while (start[1] or not parts) and (length := re.match(r"L?(\d{1,9})", rest)):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) or symbol


def short_names(symbols: Iterable[str]) -> dict[str, str]:
    """Each symbol's plain name, or the symbol itself where they share one, as the instances of a template do."""
    plain = {symbol: plain_name(symbol) for symbol in symbols}
    uses = Counter(plain.values())
    return {symbol: name if uses[name] == 1 else symbol for symbol, name in plain.items()}


def is_named(symbol: str, entry: str) -> bool:
    return symbol == entry or f"::{plain_name(symbol)}".endswith(f"::{entry}")


def kernels_named(entry: str, kernels: Sequence[KernelCode]) -> list[KernelCode]:
    """An exact match of the symbol is preferred to matches of the plain name."""
    exact = [kernel for kernel in kernels if kernel.name == entry]
    return exact or [kernel for kernel in kernels if is_named(kernel.name, entry)]


def is_code_object(data: bytes) -> bool:
    return data.startswith(ELF_MAGIC) and data[18:20] == _AMDGPU_MACHINE


def open_elf(data: bytes) -> ELFFile:
    """Raises ValueError where a part is missing, which pyelftools would pass over, or where reading would expand it."""
    elf = ELFFile(io.BytesIO(data))
    if (end := elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"]) > len(data):
        raise ValueError(f"it has {len(data):,} bytes of at least {end:,}")
    stored = [section for section in elf.iter_sections() if section["sh_type"] not in ("SHT_NOBITS", "SHT_NULL")]
    for section in stored:
        if section.compressed and (section["sh_flags"] & SH_FLAGS.SHF_ALLOC or not section.name.startswith(".debug")):
            raise ValueError(f"its section {section.name} is compressed")
    sections = [(section["sh_offset"], section["sh_size"]) for section in stored]
    segments = [(segment["p_offset"], segment["p_filesz"]) for segment in elf.iter_segments("PT_LOAD")]
    for parts in (sections, segments):
        needed = max([sum(size for _, size in parts), *(offset + size for offset, size in parts)])
        if needed > len(data):
            raise ValueError(f"it has {len(data):,} bytes of at least {needed:,}")
    return elf


def read_code_object(data: bytes, origin: str) -> CodeObject:
    if not is_code_object(data):
        raise InputError(f"{origin}: this is not an AMDGPU code object; give the .hsaco or .co that lld made")
    try:
        return _read(open_elf(data), origin)
    except InputError:
        raise
    except Exception as error:  # On damaged input pyelftools raises nearly every kind there is.
        raise InputError(
            f"{origin}: the code object is truncated or damaged ({error}); build or copy it again"
        ) from error


def _read(elf: ELFFile, origin: str) -> CodeObject:
    if elf["e_type"] != "ET_DYN":
        raise InputError(f"{origin}: the code object is not linked; link it with `ld.lld -shared`")
    segments = tuple(
        Segment(part["p_vaddr"], part["p_memsz"], part.data(), bool(part["p_flags"] & 2), bool(part["p_flags"] & 1))
        for part in elf.iter_segments("PT_LOAD")
    )
    tables: list[Any] = [*elf.iter_sections("SHT_DYNSYM"), *elf.iter_sections("SHT_SYMTAB")]
    symbols = {entry.name: _symbol(entry) for table in tables for entry in table.iter_symbols() if entry.name}
    notes = _notes(elf)
    if not notes and any(name.endswith(".kd") for name in symbols):
        raise InputError(f"{origin}: its kernels have no metadata; add an .amdgpu_metadata block to the source")
    named = re.search(r"gfx[\w-]+", notes[0].target) if notes else None
    machine = elf["e_flags"] & 0xFF
    arch = named[0] if named else _ARCH_BY_FLAGS.get(machine, f"AMDGPU machine {machine:#x}")
    tools = _tools(elf)
    linker_only = len(tools) == 1 and tools[0].startswith("Linker:")  # Clang adds its version. Triton adds nothing.
    kernels = tuple(_kernel(kernel, symbols, segments, linker_only) for note in notes for kernel in note.kernels)
    relocations = _relocations(elf)
    digest = _code_digest(elf, arch, kernels, relocations)
    features = tuple(notes[0].target.split(":")[1:]) if notes else ()
    return CodeObject(origin, arch, kernels, segments, symbols, relocations, digest, features, tools)


def _symbol(entry: Any) -> Symbol:
    function = entry["st_info"]["type"] == "STT_FUNC"
    return Symbol(entry.name, entry["st_value"], entry["st_size"], function, entry["st_shndx"] != "SHN_UNDEF")


def _notes(elf: ELFFile) -> list[_Note]:
    sections: list[Any] = list(elf.iter_sections("SHT_NOTE"))
    return [
        msgspec.msgpack.decode(note["n_descdata"], type=_Note)
        for section in sections
        for note in section.iter_notes()
        if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE
    ]


def _kernel(
    note: _KernelNote, symbols: dict[str, Symbol], segments: tuple[Segment, ...], linker_only: bool
) -> KernelCode:
    address = symbols[note.symbol].address if note.symbol in symbols else -1
    segment = next((part for part in segments if 0 <= address - part.address < len(part.data)), None)
    if segment is None:
        raise ValueError(f"the descriptor {note.symbol} is missing")
    descriptor = Descriptor(address, *_DESCRIPTOR.unpack_from(segment.data, address - segment.address))
    return KernelCode(
        name=note.name,
        entry=address + descriptor.entry_offset,
        descriptor=descriptor,
        arguments=note.args,
        kernarg_bytes=note.kernarg_segment_size,
        max_block=note.max_flat_workgroup_size or 1024,
        required_block=note.reqd_workgroup_size if all(note.reqd_workgroup_size) else None,
        cluster_dims=note.cluster_dims,
        wave_size=note.wavefront_size,
        lds_bytes=descriptor.lds_bytes,
        scratch_bytes=descriptor.scratch_bytes,
        vgprs=note.vgpr_count,
        agprs=note.agpr_count,
        sgprs=note.sgpr_count,
        vgpr_spills=note.vgpr_spill_count,
        sgpr_spills=note.sgpr_spill_count,
        from_triton=linker_only and _has_tritons_signature(note),
    )


def _tools(elf: ELFFile) -> tuple[str, ...]:
    comment = elf.get_section_by_name(".comment")
    return tuple(filter(None, comment.data().decode(errors="replace").split("\0"))) if comment else ()


def _has_tritons_signature(note: _KernelNote) -> bool:
    """Triton appends two scratch pointers to every kernel's arguments."""
    kinds = [argument.value_kind for argument in note.args if not argument.value_kind.startswith("hidden_")]
    is_uniform = bool(note.uniform_work_group_size) and not any(note.reqd_workgroup_size)
    return is_uniform and kinds[-2:] == ["global_buffer"] * 2


def _relocations(elf: ELFFile) -> tuple[Relocation, ...]:
    found = []
    sections: list[Any] = list(elf.iter_sections("SHT_RELA"))
    for section in sections:
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
            table: Any = elf.get_section(section["sh_link"])
            for entry in section.iter_relocations():
                symbol = _symbol(table.get_symbol(entry["r_info_sym"])) if entry["r_info_sym"] else None
                found.append(Relocation(entry["r_offset"], entry["r_info_type"], symbol, entry["r_addend"]))
    return tuple(found)


def _code_digest(elf: ELFFile, arch: str, kernels: tuple[KernelCode, ...], relocations: tuple[Relocation, ...]) -> str:
    """A longer note moves the sections, so a descriptor's entry counts from the start of its section."""
    digest = hashlib.sha256(arch.encode())
    loaded = [part for part in elf.iter_sections("SHT_PROGBITS") if part["sh_flags"] & SH_FLAGS.SHF_ALLOC]

    def locate(address: int) -> tuple[int, int]:
        inside = ((number, address - part["sh_addr"]) for number, part in enumerate(loaded))
        return next((at for at in inside if 0 <= at[1] < loaded[at[0]]["sh_size"]), (-1, address))

    contents = [bytearray(part.data()) for part in loaded]
    for kernel in kernels:
        number, offset = locate(kernel.descriptor.address)
        contents[number][offset + 16 : offset + 24] = struct.pack("<ii", *locate(kernel.entry))
    for content in contents:
        digest.update(len(content).to_bytes(8, "little") + content)
    layouts = [[(slot.offset, slot.size, slot.value_kind) for slot in kernel.arguments] for kernel in kernels]
    fixups = [(locate(entry.address), entry.kind, locate(entry.target)) for entry in relocations]
    digest.update(repr((layouts, fixups)).encode())
    return digest.hexdigest()
