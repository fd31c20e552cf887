"""Rewrites the gfx1250 encodings that LLVM cannot decode into ones that it can.

The hardware ignores some bits of these instructions. AMD's own assembler, and other versions of LLVM, set those bits
differently, and LLVM's disassembler accepts only its own choice.
"""

import re
import struct

_UNDECODED = re.compile(r"\.long 0x(?:cc3[5a]|cc88|d031)[0-9a-f]{4} +// ([0-9A-F]+):")
_TENSOR = 0xD031
_WMMA_F4 = 0xCC88  # v_wmma_f32_32x16x128_f4
_SCALE_PREFIXES = (0xCC35, 0xCC3A)
_VOP3P = 0xCC
_SRC2_SHIFT, _V0 = 18, 0x100


def with_llvm_encodings(data: bytes, listing: str) -> bytes:
    """The code object with the words rewritten that its listing shows as undecoded. No instruction changes meaning."""
    if not (addresses := _UNDECODED.findall(listing)):
        return data
    from regress.isa.code_object import open_elf

    segments = [part.header for part in open_elf(data).iter_segments("PT_LOAD")]
    rewritten = bytearray(data)
    for address in (int(text, 16) for text in addresses):
        for segment in segments:
            if 0 <= (inside := address - segment["p_vaddr"]) < segment["p_filesz"]:
                offset = segment["p_offset"] + inside
                count = min(4, (segment["p_filesz"] - inside) // 4, (len(data) - offset) // 4)
                if count >= 2:
                    words = list(struct.unpack_from(f"<{count}I", rewritten, offset))
                    struct.pack_into(f"<{count}I", rewritten, offset, *_rewrite(words))
    return bytes(rewritten)


def _rewrite(words: list[int]) -> list[int]:
    """`words` starts at an undecoded instruction."""
    opcode = words[0] >> 16
    if opcode == _TENSOR:
        return [words[0] | 0x0040_0001, words[1] | 0x7C00_0000, *words[2:]]
    if opcode == _WMMA_F4:
        return [words[0] | 0x4000, *words[1:]]
    if opcode in _SCALE_PREFIXES and len(words) == 4 and words[2] >> 24 == _VOP3P:
        # LLVM 22 decodes the prefix only if its unused third source reads v0.
        sources = (words[1] & ~(0x1FF << _SRC2_SHIFT)) | (_V0 << _SRC2_SHIFT)
        return [words[0], sources, *_rewrite(words[2:])]
    return words
