"""Checks a few lines of assembly with chosen rules, and applies the fixes that the findings name."""

from functools import cache
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from regress.cache import cache_folder, read_blob, write_atomically
from regress.isa.checks.checking import KernelReport, check_kernel
from regress.model import Kernel, digest_of
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.resolve import resolve_toolchain
from tests.isa.assembly import kernel_source, program_of


class Snippet(NamedTuple):
    lines: list[str]
    addresses: list[int]  # Of its instructions.
    report: KernelReport

    @property
    def subjects(self):
        return sorted(finding.key.split(":", 2)[2] for finding in self.report.findings)

    @property
    def fixes(self):
        return [fix for finding in self.report.findings for fix in finding.fixes]

    def fixed(self, change=lambda text: text):
        """Its text with the fixes applied."""
        addresses, lines = iter(self.addresses), []
        for line in self.lines:
            address = None if line.endswith(":") else next(addresses)
            fixes = [fix for fix in self.fixes if fix.address == address]
            lines += [change(fix.instruction) for fix in fixes]
            lines += [] if any(fix.replaces for fix in fixes) else [line]
        return ";".join(lines)


@cache
def _toolchain():
    return resolve_toolchain("llvm@22")


def _program(body, arch, frame):
    text = kernel_source(body, arch, **frame)
    if ":" in arch:  # A code object's features are read from its metadata.
        text = text.replace("amdhsa.kernels:", f'amdhsa.target: "amdgcn-amd-amdhsa--{arch}"\namdhsa.kernels:')
    source = cache_folder("test-sources") / f"{digest_of(text)[:20]}.s"
    write_atomically(source, text.encode())
    flags = ("-Xclangas", "-target-feature", "-Xclangas", "+real-true16") if arch == "gfx1250" else ()
    data = read_blob(build_artifact(Kernel(str(source), flags), arch, _toolchain()).digest)
    return program_of(data, _toolchain().objdump)


def checked(bodies, rules, arch="gfx1250", **frame):
    """Each body as a kernel of its own, from one run of the assembler. Semicolons separate its lines and labels."""
    all_lines = [[line.strip() for line in body.split(";") if line.strip()] for body in bodies]
    texts = [";".join([*lines, "s_endpgm"]).replace(".L", f".L{number}_") for number, lines in enumerate(all_lines)]
    program = _program(";".join(texts), arch, frame)
    instructions, snippets = iter(program.instructions), []
    for lines in all_lines:
        addresses = [each.address for each in islice(instructions, 1 + sum(not line.endswith(":") for line in lines))]
        kernel = replace(program.code.kernels[0], entry=addresses[0])
        snippets.append(Snippet(lines, addresses, check_kernel(program, kernel, rules)))
    return snippets
