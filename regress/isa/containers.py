"""Finds the code objects inside bundles, host programs and libraries. A file is recognised by its content."""

import re
import struct
import zlib
from typing import NamedTuple

import zstandard

from regress.errors import InputError
from regress.isa.code_object import ELF_MAGIC, is_code_object, kernels_named, open_elf, read_code_object

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
_NOT_PADDING = re.compile(b"[^\0]")
_BITCODE = b"BC\xc0\xde"
_ARCHIVES = (b"!<arch>\n", b"!<thin>\n")
_KPACK = b"KPAK"
_KPACK_ADVICE = "extract it with `python -m rocm_kpack.tools.kpack_tool extract`"
_RDC_ADVICE = "give the linked program or library, since -fgpu-rdc leaves code generation to the link"
_COMPRESSED_HEADERS = {2: struct.Struct("<4xHHII8x"), 3: struct.Struct("<4xHHQQ8x")}
MAX_BUNDLE_BYTES = 1 << 32  # Far above any real bundle; a damaged size must not exhaust memory.
# All the bundles of a file together may expand to this many times its size, plus the allowance.
MAX_EXPANSION, EXPANSION_ALLOWANCE = 500, 256 << 20


class _Compressed(NamedTuple):
    method: int
    packed: bytes
    size: int  # Once expanded.


def is_container(data: bytes) -> bool:
    """Whether these first bytes are those of a binary that `code_objects_in` reads or explains."""
    return data.startswith((ELF_MAGIC, _BUNDLE, _COMPRESSED, _KPACK, *_ARCHIVES))


def code_objects_in(data: bytes, origin: str) -> list[bytes]:
    """Every AMDGPU code object in the file, of every architecture, in order. There is at least one."""
    if is_code_object(data):
        return [data]
    if data.startswith(_KPACK):
        raise InputError(f"{origin}: this is a kpack archive; {_KPACK_ADVICE}")
    if data.startswith(_ARCHIVES):
        raise InputError(f"{origin}: this is a static library; give its objects, which `ar x` extracts")
    if not is_container(data):
        fault = "it is not a code object, an offload bundle, or a host program or library"
        raise InputError(f"{origin}: {fault if data else 'the file is empty'}")
    try:
        entries = _bundle_entries(_fat_binary(data, origin) if data.startswith(ELF_MAGIC) else data, origin)
    except InputError:
        raise
    except Exception as error:  # On damaged input pyelftools raises nearly every kind there is.
        raise InputError(f"{origin}: the file is truncated or damaged ({error}); build or copy it again") from error
    if found := [entry for entry in entries if is_code_object(entry)]:
        return found
    if any(entry.startswith(_BITCODE) for entry in entries):
        raise InputError(f"{origin}: its device code is still LLVM bitcode; {_RDC_ADVICE}")
    raise InputError(f"{origin}: it holds no AMDGPU code; build it with --offload-arch=gfx1250 or the like")


def code_object_with(entry: str | None, arch: str, data: bytes, origin: str) -> bytes:
    """The one code object that a case means. Several matches are an error, as the rest would go unchecked."""
    objects = {each: read_code_object(each, origin) for each in code_objects_in(data, origin)}
    fitting = {each: code for each, code in objects.items() if code.suits(arch)}
    if not fitting:
        targets = ", ".join(sorted({code.target for code in objects.values()}))
        raise InputError(f"{origin} holds code for {targets}, not {arch}; set `arch` to match")
    if len(fitting) == 1:
        return next(iter(fitting))
    kernels = [kernel for code in fitting.values() for kernel in code.kernels]
    names = {kernel.name for kernel in kernels_named(entry, kernels)} if entry else set()
    found = [(kernel.name, each) for each, code in fitting.items() for kernel in code.kernels if kernel.name in names]
    if not found:
        raise InputError(f"{origin} holds several code objects; name one of their kernels with `entry`")
    if len({each for _, each in found}) > 1:
        choices = ", ".join(sorted({f"{name} for {fitting[each].target}" for name, each in found}))
        raise InputError(
            f"{origin}: several code objects have a kernel named {entry!r} ({choices}); "
            "choose with a mangled `entry` or with `arch`, or give the object file of one source"
        )
    return found[0][1]


def _fat_binary(data: bytes, origin: str) -> bytes:
    sections = {section.name: section for section in open_elf(data).iter_sections()}
    if ".rocm_kpack_ref" in sections:
        raise InputError(f"{origin}: its device code was moved to a kpack archive; {_KPACK_ADVICE}")
    if any(name.startswith((_BUNDLE.decode(), ".llvm.offloading")) for name in sections) and (
        ".hip_fatbin" not in sections
    ):
        raise InputError(f"{origin}: its device code is not linked yet; {_RDC_ADVICE}")
    section = sections.get(".hip_fatbin")
    return section.data() if section and section["sh_type"] == "SHT_PROGBITS" else b""


def _bundle_entries(data: bytes, origin: str) -> list[bytes]:
    """The device code in all the bundles. Every header is read before anything is expanded."""
    bundles: list[list[bytes] | _Compressed] = []
    position = 0
    # A host file has one bundle for each source file, with zeros between them. To skip more could hide a kernel.
    while start := _NOT_PADDING.search(data, position):
        read = _compressed_bundle if data.startswith(_COMPRESSED, start.start()) else _plain_bundle
        bundle, position = read(data, start.start())
        bundles.append(bundle)
    expanded = sum(bundle.size for bundle in bundles if isinstance(bundle, _Compressed))
    if expanded > (limit := EXPANSION_ALLOWANCE + MAX_EXPANSION * len(data)):
        raise InputError(
            f"{origin}: its compressed bundles would expand to {expanded:,} bytes, and the limit for a file of this "
            f"size is {limit:,}; build it with --no-offload-compress"
        )
    entries: list[bytes] = []
    for bundle in bundles:
        entries += _plain_bundle(_decompress(bundle), 0)[0] if isinstance(bundle, _Compressed) else bundle
    return entries


def _plain_bundle(data: bytes, start: int) -> tuple[list[bytes], int]:
    if not data.startswith(_BUNDLE, start):
        raise ValueError("a bundle has no header")
    (count,) = struct.unpack_from("<Q", data, start + len(_BUNDLE))
    end = position = start + len(_BUNDLE) + 8
    entries = []
    total = 0
    for _ in range(count):
        offset, size, name_length = struct.unpack_from("<QQQ", data, position)
        position += 24 + name_length
        end, total = max(end, position, start + offset + size), total + size
        if end > len(data):
            raise ValueError(f"it has {len(data):,} bytes of at least {end:,}")
        if total > end - start:
            raise ValueError("the parts of a bundle overlap")
        target, entry = data[position - name_length : position], data[start + offset : start + offset + size]
        if is_code_object(entry) or entry.startswith(_BITCODE):
            entries.append(entry)
        elif b"-gfx" in target and entry:
            raise ValueError(f"its part for {target.decode(errors='replace')} is no code object")
    return entries, end


def _compressed_bundle(data: bytes, start: int) -> tuple[_Compressed, int]:
    (version,) = struct.unpack_from("<H", data, start + 4)
    if version not in _COMPRESSED_HEADERS:
        raise ValueError(f"a compressed bundle has version {version}, and regress reads 2 and 3")
    header = _COMPRESSED_HEADERS[version]
    _, method, total, size = header.unpack_from(data, start)
    if start + total > len(data):
        raise ValueError(f"it has {len(data):,} bytes of at least {start + total:,}")
    if total <= header.size or not 0 < size <= MAX_BUNDLE_BYTES:
        raise ValueError(f"a compressed bundle of {total:,} bytes claims to hold {size:,}")
    return _Compressed(method, data[start + header.size : start + total], size), start + total


def _decompress(bundle: _Compressed) -> bytes:
    method, packed, size = bundle
    if method == 0:
        plain = zlib.decompressobj().decompress(packed, size)
    else:
        plain = zstandard.ZstdDecompressor().stream_reader(packed).read(size)
    if len(plain) != size:
        raise ValueError(f"a compressed bundle holds {len(plain):,} bytes instead of {size:,}")
    return plain
