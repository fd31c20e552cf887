"""The hooks. Public: a plugin implements any of them, and is found through the `regress` entry point."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from regress.isa.rules.base import Rule
    from regress.model import Device
    from regress.outputs.base import OutputReader
    from regress.reports.document import Reporter
    from regress.runners.base import Runner
    from regress.toolchains.sources import ToolchainSource

hookspec = pluggy.HookspecMarker("regress")
hookimpl = pluggy.HookimplMarker("regress")


@hookspec
def regress_runners() -> list[Runner]:
    """Ways to execute a case, which `--runner` can name. Called in the coordinator and in each worker."""
    raise NotImplementedError


@hookspec
def regress_output_readers() -> list[OutputReader]:
    """Readers that turn what a command prints or writes into results."""
    raise NotImplementedError


@hookspec
def regress_isa_rules() -> list[Rule]:
    """Static rules for `regress check` and the `isa` runner."""
    raise NotImplementedError


@hookspec
def regress_toolchain_sources() -> list[ToolchainSource]:
    """Places where compilers are installed, or can be downloaded from."""
    raise NotImplementedError


@hookspec
def regress_reporters() -> list[Reporter]:
    """Report formats, which `--format` can name."""
    raise NotImplementedError


@hookspec(firstresult=True)
def regress_recover_device(device: Device) -> bool | None:
    """Called when a GPU has stopped answering. True has it probed again before it is retired.

    regress never resets a GPU: this is where a site's own recovery goes. The first answer wins.
    """
