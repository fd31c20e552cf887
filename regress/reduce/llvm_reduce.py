"""Drives LLVM's `llvm-reduce`, one delta pass at a time.

Its interestingness test is a line of shell that passes the candidate's path down a pipe and reads the verdict from
another. So this process judges every candidate, and nothing slow starts for each.
"""

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from regress.errors import MachineError
from regress.model import Toolchain
from regress.toolchains.install import Install, read_install, version_key
from regress.toolchains.resolve import find_installs

# These weaken the synchronisation or bring in undefined values, so that the fault would become the kernel's own.
_UNSOUND_PASSES = ("operands-poison", "global-initializers", "volatile", "atomic-ordering", "syncscopes", "ir-passes")
_SIGNATURE_PASSES = ("arguments", "operands-to-args", "arguments-to-return", "instructions-to-return")
_NAN_PASSES = ("operands-nan",)  # Two correct compilers may give a NaN different bits.


class UnreadableError(Exception):
    """llvm-reduce failed. The message is its first error."""


def tool_of(toolchain: Toolchain, name: str) -> Path | None:
    return read_install(Path(str(toolchain.compiler)), toolchain.env).tool(name)


def find_reducers(toolchains: Sequence[Toolchain]) -> list[Install]:
    """Installs that have llvm-reduce, best first. Every compiler has to read what it prints, so the oldest leads."""
    own = [read_install(Path(str(each.compiler)), each.env) for each in toolchains]
    oldest = min(version_key(each.version)[0] for each in own)
    installs = {each.tool("llvm-reduce"): each for each in [*find_installs(), *own]}
    installs.pop(None, None)
    if not installs:
        raise MachineError(
            "no compiler here has llvm-reduce beside it; run `regress toolchain add llvm@22`, install LLVM's tools, "
            "or build the llvm-reduce target of your LLVM"
        )
    return sorted(installs.values(), key=lambda each: (abs(version_key(each.version)[0] - oldest), each not in own))


class Reducer:
    def __init__(self, install: Install, scratch: Path) -> None:
        self.version = install.version
        self._program, self._scratch = str(install.tool("llvm-reduce")), scratch
        self._disassembler = install.tool("llvm-dis")

    def delta_passes(self, keep_arguments: bool) -> list[str]:
        listed = subprocess.run([self._program, "--print-delta-passes"], capture_output=True, text=True)
        names = (listed.stdout + listed.stderr).partition("IR:")[2].partition("MIR:")[0].split()
        skipped = _UNSOUND_PASSES + (_SIGNATURE_PASSES + _NAN_PASSES if keep_arguments else ())
        return [name for name in names if name not in skipped]

    def reprinted(self, ir: str) -> str:
        """The module as this release prints it, without debug information. Raises `UnreadableError`."""
        self.run_pass(ir, "strip-debug-info", lambda candidate: True)
        return (self._scratch / "output.ll").read_text(errors="replace")

    def text_of(self, bitcode: bytes) -> str | None:
        """A newer release's bitcode can often be read where its text cannot: LLVM 23 spells floats in a new way."""
        if self._disassembler is None:
            return None
        done = subprocess.run([self._disassembler], input=bitcode, capture_output=True)
        return None if done.returncode else done.stdout.decode(errors="replace")

    def run_pass(self, ir: str, name: str, is_interesting: Callable[[str], bool]) -> None:
        """Raises `UnreadableError`, also where the pass crashes."""
        source, log = self._scratch / "input.ll", self._scratch / "llvm-reduce.log"
        source.write_text(ir)
        (asked, ask), (hear, answer) = os.pipe(), os.pipe()
        test = f'echo "$0" > /dev/fd/{ask} && read verdict < /dev/fd/{hear} && exit "$verdict"'
        command = [self._program, "--test=/bin/sh", "--test-arg=-c", f"--test-arg={test}", f"--delta-passes={name}"]
        command += ["--max-pass-iterations=1", "-o", str(self._scratch / "output.ll"), str(source)]
        with open(asked, "rb") as paths, open(answer, "wb", buffering=0) as verdicts:
            with open(ask, "wb"), open(hear, "rb"), log.open("wb") as output:
                # In a session of its own, Ctrl-C reaches only this process, which then stops it.
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=(ask, hear),
                    env=os.environ | {"TMPDIR": str(self._scratch)},
                    start_new_session=True,
                )
            try:
                for path in paths:
                    candidate = Path(os.fsdecode(path.rstrip(b"\n"))).read_text(errors="replace")
                    verdicts.write(b"0\n" if is_interesting(candidate) else b"1\n")
                child.wait()
            finally:
                child.kill()
                child.wait()
        if child.returncode:
            errors = [line for line in log.read_text(errors="replace").splitlines() if "error" in line.lower()]
            raise UnreadableError(errors[0].rpartition("error: ")[2] if errors else "it crashed")
