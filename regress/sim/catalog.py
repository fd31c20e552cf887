"""Gathers the tables of the instruction families."""

import importlib
import pkgutil
from functools import cache

from regress.sim import instructions
from regress.sim.decoding import Builder


@cache
def families() -> dict[str, dict[str, Builder]]:
    """Each family's builders by opcode, under the first line of its file's docstring."""
    names = sorted(found.name for found in pkgutil.iter_modules(instructions.__path__))
    modules = [importlib.import_module(f"{instructions.__name__}.{name}") for name in names]
    return {
        str(module.__doc__).partition("\n")[0]: module.INSTRUCTIONS
        for module in modules
        if hasattr(module, "INSTRUCTIONS")
    }


@cache
def builders() -> dict[str, Builder]:
    return {opcode: builder for table in families().values() for opcode, builder in table.items()}
