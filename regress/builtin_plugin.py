"""What regress brings, registered like any other plugin. Each hook imports only what it offers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from regress.plugins.hookspecs import hookimpl

if TYPE_CHECKING:
    from regress.isa.rules.base import Rule
    from regress.outputs.base import OutputReader
    from regress.reports.document import Reporter
    from regress.runners.base import Runner
    from regress.toolchains.sources import ToolchainSource


@hookimpl
def regress_runners() -> list[Runner]:
    from regress.runners.command.runner import CommandRunner
    from regress.runners.hip.runner import HipRunner
    from regress.runners.isa.runner import IsaRunner
    from regress.runners.sim.runner import SimRunner

    return [CommandRunner(), HipRunner(), SimRunner(), IsaRunner()]  # The first volunteer wins: a GPU before sim.


@hookimpl
def regress_output_readers() -> list[OutputReader]:
    from regress.outputs.builtin import builtin_readers

    return builtin_readers()


@hookimpl
def regress_isa_rules() -> list[Rule]:
    from regress.isa.rules.builtin import builtin_rules

    return builtin_rules()


@hookimpl
def regress_toolchain_sources() -> list[ToolchainSource]:
    from regress.toolchains.conda import CondaForge
    from regress.toolchains.sources import OnPath, RocmRoots
    from regress.toolchains.therock import TheRockNightlies

    return [OnPath(), RocmRoots(), CondaForge(), TheRockNightlies()]


@hookimpl
def regress_reporters() -> list[Reporter]:
    from regress.reports.formats import builtin_reporters

    return builtin_reporters()
