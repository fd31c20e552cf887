"""Takes a case to LLVM IR that still shows its fault, and that llvm-reduce and every compiler can read."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from regress.export.ir import back_end_flags, emit_bitcode, emit_ir
from regress.model import Command, Kernel, Launch, Toolchain
from regress.reduce.interestingness import Candidate, InterestingnessTest
from regress.reduce.ir_text import tidied, without_fast_math
from regress.reduce.llvm_reduce import Reducer, UnreadableError
from regress.reduce.observing import NotCleanError, Observer
from regress.reduce.original import NothingToReduceError, Original, unoptimized
from regress.toolchains.compiling import BuildError
from regress.toolchains.config import ToolchainEntry
from regress.toolchains.install import Install, version_key
from regress.toolchains.resolve import identify

_LEAST_INSTRUCTION_BUDGET = 200_000
_BUDGET_FACTOR = 4


class Start(NamedTuple):
    candidate: Candidate
    test: InterestingnessTest
    reducer: Reducer
    front_end: Toolchain  # The compiler that made the IR.


def first_candidate(
    observer: Observer,
    original: Original,
    toolchain: Toolchain,
    baseline: Toolchain | None,
    installs: list[Install],
    scratch: Path,
) -> Start:
    """The compiler's own IR is tried first. An older release may not read that, so the other front ends follow."""
    compilers = [toolchain, baseline] if baseline else [toolchain]
    reasons, is_unreadable = [], False
    for optimized, install in product((True, False), installs):
        if install is not installs[0] and not is_unreadable:
            continue
        reducer = Reducer(install, scratch)
        for front_end in _front_ends(compilers, install):
            try:
                for candidate in _candidates(original, front_end, reducer, optimized):
                    test = _test(observer, original, candidate, toolchain, baseline, scratch)
                    if (reason := test.objection(candidate)) is None:
                        return Start(candidate, _with_budget(observer, test, candidate), reducer, front_end)
            except UnreadableError as error:
                reason, is_unreadable = f"llvm-reduce {install.version} cannot read it ({error})", True
            except (BuildError, NotCleanError) as error:
                reason = str(error)
            if install is installs[0]:  # The others are further from the compiler's version, and fail for that.
                reasons.append(f"{'optimised' if optimized else 'unoptimised'} IR from {front_end.name}: {reason}")
    if not is_unreadable:
        reasons.append("If the fault lies in the source, the front end or its flags, reduce the source with C-Vise")
    if max(version_key(each.version)[0] for each in installs) < version_key(toolchain.version)[0]:
        reasons.append(f"If the IR is too new, put an llvm-reduce {toolchain.version} beside {toolchain.compiler}")
    raise NothingToReduceError("\n  ".join([f"{original.case.id} cannot be reduced", *dict.fromkeys(reasons)]))


def _front_ends(compilers: list[Toolchain], beside_reducer: Install) -> Iterator[Toolchain]:
    yield from compilers
    if all(each.version_line != beside_reducer.version_line for each in compilers):
        clang = identify(f"clang {beside_reducer.version}", beside_reducer, ToolchainEntry())
        yield replace(clang, flags=compilers[0].flags, rocm=compilers[0].rocm)


def _candidates(original: Original, front_end: Toolchain, reducer: Reducer, optimized: bool) -> Iterator[Candidate]:
    """A wrong result is first tried without fast-math flags, so that it cannot drift into a permitted rounding."""
    body = original.case.body
    assert not isinstance(body, Command)
    ir = _readable_ir(body.kernel, original.case.arch, front_end, reducer, optimized)
    body = replace(body, kernel=Kernel("", back_end_flags(body.kernel.flags), optimize=not optimized))
    if original.target.fault.kind == "wrong result" and (strict := without_fast_math(ir)) != ir:
        yield Candidate(strict, body)
    yield Candidate(ir, body)


def _readable_ir(kernel: Kernel, arch: str, front_end: Toolchain, reducer: Reducer, optimized: bool) -> str:
    try:
        return tidied(reducer.reprinted(tidied(emit_ir(kernel, arch, front_end, optimized=optimized))))
    except UnreadableError:
        text = reducer.text_of(emit_bitcode(kernel, arch, front_end, optimized=optimized))
        if text is None:
            raise
        return tidied(reducer.reprinted(tidied(text)))


def _test(
    observer: Observer,
    original: Original,
    candidate: Candidate,
    toolchain: Toolchain,
    baseline: Toolchain | None,
    scratch: Path,
) -> InterestingnessTest:
    """The same compiler at -O0 stands in for a baseline, and seconds it where only values show the fault."""
    fault, required = original.target.fault, [baseline] if baseline else []
    controls = required if baseline and fault.kind != "wrong result" else [*required, unoptimized(toolchain)]
    test = InterestingnessTest(observer, original.case, original.target, toolchain, controls, candidate.ir, scratch)
    try:
        test.control_outputs(candidate)
    except NotCleanError as error:
        if fault.needs_baseline and not baseline:
            raise NotCleanError(f"{error}; name a compiler that gets it right with --baseline") from error
        test.controls = required
    return test


def _with_budget(observer: Observer, test: InterestingnessTest, candidate: Candidate) -> InterestingnessTest:
    """Many candidates loop for ever. They are stopped once a wave has run longer than the whole launch did."""
    if not isinstance(candidate.body, Launch):
        return test
    jobs = (observer.build(test.case_of(candidate), each) for each in (test.toolchain, *test.controls))
    results = (observer.run(job, next(observer.seeds("control"))) for job in jobs)
    executed = max(result.evidence.get("coverage", {}).get("executed", 0) for result in results)
    budget = _LEAST_INSTRUCTION_BUDGET + _BUDGET_FACTOR * executed

    def limited(toolchain: Toolchain) -> Toolchain:
        settings = toolchain.runner_settings.get("sim", {}) | {"instruction_budget": budget}
        return replace(toolchain, runner_settings=toolchain.runner_settings | {"sim": settings})

    test.toolchain, test.controls = limited(test.toolchain), [*map(limited, test.controls)]
    return test
