"""Builds the kernels and programs of some cases with one toolchain, each once and several at a time."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from regress.cache import store_blob
from regress.engine.events import Listener
from regress.model import Case, Command, Kernel, Outcome, Result, Toolchain
from regress.runners.hip.host import rocm_root, runtime_in

Blobs = dict[str, str]  # Digests by role, as in a request.


class _Build(NamedTuple):
    source: Kernel
    arch: str
    is_program: bool
    is_simulated: bool  # For a program, this decides which HIP runtime it is linked to.


class Builds:
    def __init__(self, cases: Sequence[Case], toolchain: Toolchain, slots: int, listener: Listener) -> None:
        builds = dict.fromkeys(_build_of(case) for case in cases if case.kernel and not case.kernel.prebuilt)
        if builds:
            what = Path(next(iter(builds)).source.path).name if len(builds) == 1 else f"{len(builds)} sources"
            listener.status(f"preparing {what} with {toolchain.name}")
        pool = ThreadPoolExecutor(slots)
        try:
            self._futures = {build: pool.submit(_run_build, build, toolchain) for build in builds}
            for future in self._futures.values():
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def blobs_of(self, case: Case) -> Blobs | Result:
        """Its "artifact" and any "program", or else its build error."""
        if isinstance(case.body, Command) or not case.body.kernel.prebuilt:
            return self._futures[_build_of(case)].result()
        from regress.isa.containers import code_object_with

        path = case.body.kernel.path
        return {"artifact": store_blob(code_object_with(case.body.entry, case.arch, Path(path).read_bytes(), path))}


def _build_of(case: Case) -> _Build:
    assert case.kernel is not None
    is_program = isinstance(case.body, Command)
    return _Build(case.kernel, case.arch, is_program, is_program and case.simulate)


def _run_build(build: _Build, toolchain: Toolchain) -> Blobs | Result:
    from regress.toolchains.artifacts import build_artifact
    from regress.toolchains.compiling import BuildError

    try:
        if build.is_program:
            return _program_blobs(build, toolchain)
        return {"artifact": build_artifact(build.source, build.arch, toolchain).digest}
    except BuildError as error:
        return Result(Outcome.BUILD_ERROR, message=str(error), log=error.log)


def _program_blobs(build: _Build, toolchain: Toolchain) -> Blobs:
    """Our runtime has the real one's soname. It gets no rpath, so a program for a GPU can never load it by itself."""
    from regress.hip_runtime.environment import runtime_library
    from regress.toolchains.programs import build_program

    real = None if build.is_simulated else _real_runtime(toolchain)
    built = build_program(build.source, build.arch, toolchain, real or runtime_library(), rpath=real is not None)
    return {"artifact": built.device_code, "program": built.executable}


def _real_runtime(toolchain: Toolchain) -> Path | None:
    roots = (toolchain.rocm, toolchain.root, rocm_root(os.environ | toolchain.env), "/opt/rocm")
    return next(filter(None, (runtime_in(root) for root in roots if root)), None)
