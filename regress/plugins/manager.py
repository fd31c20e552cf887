"""Loads the plugins, and lists what they offer by name."""

from __future__ import annotations

from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import pluggy

from regress.errors import MachineError
from regress.plugins import hookspecs

if TYPE_CHECKING:
    from regress.isa.rules.base import Rule
    from regress.outputs.base import OutputReader
    from regress.reports.document import Reporter
    from regress.runners.base import Runner
    from regress.toolchains.sources import ToolchainSource


def _broken(plugin: str, fault: object) -> MachineError:
    return MachineError(f"the plugin {plugin!r} is broken: {fault}; fix it or uninstall it")


@cache
def plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("regress")
    manager.add_hookspecs(hookspecs)
    for entry in entry_points(group="regress"):
        try:
            manager.register(entry.load(), name=entry.name)
            manager.check_pending()
        except Exception as error:
            raise _broken(entry.name, f"{entry.value}: {type(error).__name__}: {error}") from error
    return manager


def _offered(hook: str) -> dict[str, Any]:
    """Calls each implementation separately, so that an error can name the plugin that caused it."""
    offered: dict[str, Any] = {}
    owners: dict[str, str] = {}
    implementations = getattr(plugin_manager().hook, hook).get_hookimpls()
    # The built-ins come last, so that a plugin's runner or reader is asked first.
    for implementation in sorted(implementations, key=lambda each: each.plugin_name == "builtin"):
        plugin = implementation.plugin_name
        try:
            named = [(item.name, item) for item in implementation.function()]
        except Exception as error:
            raise _broken(plugin, f"{hook}: {type(error).__name__}: {error}") from error
        for name, item in named:
            if name in offered:
                raise MachineError(f"the plugins {owners[name]!r} and {plugin!r} both offer {name!r}; rename one")
            offered[name], owners[name] = item, plugin
    return offered


def runners() -> dict[str, Runner]:
    return _offered("regress_runners")


def output_readers() -> dict[str, OutputReader]:
    return _offered("regress_output_readers")


def isa_rules() -> dict[str, Rule]:
    return _offered("regress_isa_rules")


def toolchain_sources() -> dict[str, ToolchainSource]:
    return _offered("regress_toolchain_sources")


def reporters() -> dict[str, Reporter]:
    return _offered("regress_reporters")
