"""Adapts PyTorch and Triton to the simulated GPU, once the program imports them.

This package runs in the tests' Python, so it imports nothing of regress. This file is loaded by every Python that a
simulated command starts, so it is quick to import and uses no recent syntax.
"""

import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The modules of this package to apply after each framework is imported.
_ADAPTERS = {"torch": ("tensors", "callbacks", "torch_cuda"), "triton": ("triton_driver", "triton_timing")}


def install() -> None:
    if _ImportWatcher in sys.meta_path:
        return
    sys.meta_path.insert(0, _ImportWatcher)
    for framework in _ADAPTERS:
        if framework in sys.modules:
            _adapt(framework)


def _adapt(framework: str) -> None:
    for name in _ADAPTERS[framework]:
        importlib.import_module("." + name, __name__).apply()


class _ImportWatcher:
    """Lets the other finders find a framework, and adapts it as soon as its import has finished."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _ADAPTERS:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not cls)
        spec = next(filter(None, specs), None)
        # A folder that only has the framework's name is a namespace package, with no loader.
        if spec and spec.loader:
            _adapt_after_loading(spec.loader)
        return spec


def _adapt_after_loading(loader: "Any") -> None:
    execute = loader.exec_module

    def execute_and_adapt(module: "ModuleType") -> None:
        loader.exec_module = execute
        execute(module)
        if module.__name__ in _ADAPTERS:
            _adapt(module.__name__)

    loader.exec_module = execute_and_adapt
