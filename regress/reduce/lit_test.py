"""Writes a lit test for the reduced kernel. One is offered only if it fails on the bad code and passes on the good."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator

from regress.export.ir import compiler_text
from regress.model import Case, Kernel, Toolchain
from regress.reduce.faults import Fault
from regress.reduce.llvm_reduce import tool_of
from regress.reduce.machine_code import FaultSite
from regress.reduce.summary import LitTest
from regress.toolchains.compiling import BuildError

_OPCODE = re.compile(r"\t([a-z]\w*?)(?:_e32|_e64|_dpp|_sdwa)*(?:\s|$)")
_WAIT = re.compile(r"s_wait_(?:\w+_)?(\w+cnt) (?:0x)?(\d)$")


def llc_arguments(kernel: Kernel, arch: str, toolchain: Toolchain) -> list[str]:
    processor, *features = arch.split(":")
    flags = (*kernel.flags, *toolchain.flags)
    levels = ["-O3", *(flag for flag in flags if re.fullmatch("-O[0-3]", flag))]
    words = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={processor}", levels[-1]]
    words += [f"-mattr={feature[-1]}{feature[:-1]}" for feature in features]
    return words + [flag for previous, flag in zip(("", *flags), flags, strict=False) if previous == "-mllvm"]


def lit_test(
    case: Case, fault: Fault, site: FaultSite | None, toolchain: Toolchain, good: Toolchain | None
) -> LitTest | None:
    """`good` is a compiler that gets the kernel right. Without one, the bad code with its fix put in stands for it."""
    kernel = case.kernel
    assert kernel is not None
    if kernel.optimize:
        return None  # The test of an optimiser's bug checks IR after one pass, which only a person can judge.
    run = f"; RUN: {shlex.join(['llc', *llc_arguments(kernel, case.arch, toolchain)])} < %s"
    bad_code = _assembly(kernel, case.arch, toolchain)
    good_code = good and _assembly(kernel, case.arch, good)
    if site is None:
        if bad_code is not None or (good and good_code is None):
            return None
        text = f"{run} -filetype=null\n\n; This must compile. Guards against: {fault.summary}."
        return LitTest(text, toolchain.name, good.name if good else None)
    if bad_code is None or toolchain.filecheck is None:
        return None
    passes_on = good.name if good else "the same output with the missing instruction put in"
    if good_code := good_code if good else _with_fixes(bad_code, site):
        for checks in _proposals(site, good_code):
            text = "\n".join([f"{run} | FileCheck %s", "", f"; Guards against: {fault.summary}.", "", *checks])
            if _passes(toolchain.filecheck, text, good_code) and not _passes(toolchain.filecheck, text, bad_code):
                return LitTest(text, toolchain.name, passes_on)
    return None


def _assembly(kernel: Kernel, arch: str, toolchain: Toolchain) -> str | None:
    """From the compiler's llc, or else from its clang with only code generation. None if it fails."""
    if llc := tool_of(toolchain, "llc"):
        command = [str(llc), *llc_arguments(kernel, arch, toolchain), kernel.path, "-o", "-"]
        done = subprocess.run(command, capture_output=True, errors="replace")
        return None if done.returncode else done.stdout
    try:
        return compiler_text(kernel, arch, toolchain)
    except BuildError:
        return None


def _passes(filecheck: str, test: str, code: str) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".ll") as file:
        file.write(test)
        file.flush()
        return subprocess.run([filecheck, file.name], input=code.encode(), capture_output=True).returncode == 0


def _opcode(line: str) -> str | None:
    found = _OPCODE.match(line)
    return found[1] if found else None


def _with_fixes(code: str, site: FaultSite) -> str | None:
    """An address is found in the assembly as the n-th instruction with its opcode."""
    lines = code.splitlines()
    fixes = site.finding.fixes if site.finding else ()
    for fix in sorted(fixes, key=lambda fix: -fix.address):
        opcode = next(each.opcode for each in site.instructions if each.address == fix.address)
        earlier = sum(each.opcode == opcode and each.address < fix.address for each in site.instructions)
        places = [index for index, line in enumerate(lines) if _opcode(line) == opcode]
        if earlier >= len(places):
            return None
        added = [f"\t{each.strip()}" for each in fix.instruction.split(";")]
        lines[places[earlier] : places[earlier] + fix.replaces] = added
    return "\n".join(lines) + "\n" if fixes else None


def _proposals(site: FaultSite, good_code: str) -> Iterator[list[str]]:
    """The plainest checks come first. None names a register, so they survive changes of allocation."""
    by_address = {each.address: each for each in site.instructions}
    involved = [by_address[address] for address in site.involved if address in by_address]
    if not involved:
        return
    label, finding = f"; CHECK-LABEL: {involved[0].function}:", site.finding
    if finding and not finding.fixes and len(involved) > 1:
        yield [label, *(f"; CHECK-NOT: {each.opcode}" for each in involved[1:]), f"; CHECK: {involved[0].opcode}"]
    opcodes = {each.opcode for each in involved}
    body = good_code.partition(f"\n{involved[0].function}:")[2].partition("\n.Lfunc_end")[0].splitlines()
    yield [label, *_outline(body, opcodes, "", set())]
    if site.missing:
        words = site.missing.replace(";", " ").split()
        yield [label, *_outline(body, opcodes, words[0], {words[-1]})]
    opcodes |= {"s_barrier_signal", "s_barrier"}
    yield [label, *_outline(body, opcodes, "s_wait", opcodes)]


def _outline(lines: list[str], opcodes: set[str], guard: str, guarded: set[str]) -> Iterator[str]:
    """The loops and `opcodes` in their order. Each of `guarded` follows the last instruction like `guard` before it."""
    pending: list[str] = []
    for line in lines:
        opcode, text = _opcode(line) or "", line.partition(";")[0].strip()
        wait = _WAIT.match(text)
        if "Loop Header" in line:
            pending = []
            yield "; CHECK: Loop Header"
        elif opcode in opcodes:
            yield from pending if opcode in guarded else ()
            yield f"; CHECK: {opcode}"
            pending = []
        elif wait and guard in ("s_wait", f"s_wait_{wait[1]}"):
            # A stricter wait is as good, and so is one that is merged with another counter's.
            count = "0" if wait[2] == "0" else f"[0-{wait[2]}]"
            pending = ["; CHECK: s_wait_{{(.*_)?}}" + wait[1] + " {{(0x)?" + count + "$}}"]
        elif guard and opcode.startswith(guard):
            pending = [f"; CHECK: {text}"]
