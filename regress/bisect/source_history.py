"""From two toolchains to the commits that they were built from, and the commands that go on from there."""

import re
import shlex
from pathlib import PurePosixPath

from regress.bisect.measuring.symptom import BisectOptions, Symptom
from regress.bisect.summary import Kind, MovedPin
from regress.model import Case, Job, Toolchain
from regress.suite.adhoc import case_options

_BACK_END = "llvm/lib/Target/AMDGPU"
_LLVM_IN_THEROCK = "compiler/amd-llvm"
_BUILD_LLVM = (
    'cmake -S llvm -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DLLVM_ENABLE_PROJECTS="clang;lld" '
    '-DLLVM_TARGETS_TO_BUILD="AMDGPU;Native" && ninja -C build clang lld llvm-objdump FileCheck'
)
_BUILD_THEROCK = "python3 build_tools/fetch_sources.py && cmake -B build -G Ninja {} && cmake --build build"
_RUNTIME_ONLY = "-DTHEROCK_ENABLE_ALL=OFF -DTHEROCK_ENABLE_HIP_RUNTIME=ON"


def moved_pins(before: Toolchain, after: Toolchain) -> tuple[MovedPin, ...]:
    old, new = _pins(before), _pins(after)
    return tuple(MovedPin(name, old[name], new[name]) for name in old if new.get(name, old[name]) != old[name])


def _pins(toolchain: Toolchain) -> dict[str, str]:
    submodules = {pin.path or pin.name: pin.commit for pin in toolchain.pins}
    pins = {"TheRock": toolchain.manifest_commit, **submodules, "the compiler": _compiler_commit(toolchain)}
    return {name: commit for name, commit in pins.items() if commit}


def _compiler_commit(toolchain: Toolchain) -> str | None:
    """conda-forge's compilers give the commit of their packaging recipe, which is not the compiler's."""
    return None if (toolchain.repository or "").endswith("-feedstock") else toolchain.commit


def _llvm_revision(toolchain: Toolchain) -> str | None:
    is_release = re.fullmatch(r"\d+\.\d+\.\d+(-rc\d+)?", toolchain.version)
    return _compiler_commit(toolchain) or (f"llvmorg-{toolchain.version}" if is_release else None)


def git_bisect_command(
    before: Toolchain, after: Toolchain, case: Case, symptom: Symptom, options: BisectOptions
) -> str | None:
    """TheRock's history is preferred, as the bisect goes on from there into whichever submodule it was."""
    moved = {pin.name: pin for pin in moved_pins(before, after)}
    old, new = _llvm_revision(before), _llvm_revision(after)
    if "TheRock" in moved:
        old, new, repository = moved["TheRock"].before, moved["TheRock"].after, "TheRock"
        flags = f"-DTHEROCK_AMDGPU_TARGETS={case.arch.partition(':')[0]}"
        # Only a command may need ROCm's libraries, which take most of the time to build.
        build = _BUILD_THEROCK.format(f"{flags} {_RUNTIME_ONLY}" if case.kernel else flags)
        likely = f"{_LLVM_IN_THEROCK}/{_BACK_END}" if _LLVM_IN_THEROCK in moved else None
    elif old and new and old != new:
        source = after.repository if _compiler_commit(after) else None
        repository = PurePosixPath(source or "llvm-project").name.removesuffix(".git")
        build, likely = _BUILD_LLVM, _BACK_END
    else:
        return None
    arguments = {
        "--repo": repository,
        "--good": new if options.find_fix else old,
        "--bad": old if options.find_fix else new,
        "--find": "fix" if options.find_fix else None,
        "--likely": likely,
        "--build": build,
        "--suite": case.source,
        "-k": case.id,
        "--test": symptom.test,
        "--signature": options.signature,
        "--metric": options.metric,
    }
    words = [word for option, value in arguments.items() if value for word in (option, value)]
    switches = ["--incremental", "--deterministic"] if options.deterministic else ["--incremental"]
    return shlex.join(["regress", "bisect", "git", *words, *case_options(case), *switches])


def reduce_command(kind: Kind, bad: Job, good: Job) -> str | None:
    """From the jobs on both sides of the culprit. None unless the compiler is what differs, and there is IR."""
    case, compilers = bad.request.case, [bad.request.toolchain, good.request.toolchain]
    if not case.source or case.kernel is None or case.kernel.prebuilt or case.kernel.path.endswith(".s"):
        return None
    if compilers[0].digest == compilers[1].digest:
        return None
    names = [each.name for each in compilers]
    if kind == "passes":
        names = [names[0].partition(" to pass ")[0]]
    elif kind == "git":  # The bisect's own builds work only in its checkout, one at a time.
        names = [f"build-{name}" for name in names]
    options = [word for pair in zip(("--toolchain", "--baseline"), names, strict=False) for word in pair]
    return shlex.join(["regress", "reduce", case.source, "-k", case.id, *options, "--out", "bug"])
