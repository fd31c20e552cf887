"""The variables that show the simulated GPU to a command's Python processes."""

import os
from collections.abc import Mapping
from pathlib import Path

from regress.hip_runtime.environment import runtime_library
from regress.model import Toolchain

# What is in this folder runs in the tests' own Python, where regress and its dependencies may not be installed.
STARTUP_FOLDER = Path(__file__).parent / "startup"
_PROGRAMS_FOLDER = Path(__file__).parent / "bin"


def python_variables(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to a command's environment `env`, besides the runtime's own variables."""
    return {
        "PYTHONPATH": _prepend(STARTUP_FOLDER, env.get("PYTHONPATH", "")),
        "PATH": _prepend(_PROGRAMS_FOLDER, env.get("PATH", os.defpath)),
        "TRITON_LIBHIP_PATH": str(runtime_library()),
    }


def triton_cache_variables(toolchain: Toolchain, env: Mapping[str, str]) -> dict[str, str]:
    """A cache for each toolchain that may bring its own Triton, inside the cache that Triton would use.

    Triton's key leaves out Gluon's Python sources, so one side of a gate could otherwise run the other's code.
    """
    if "TRITON_CACHE_DIR" in toolchain.env or not toolchain.env.keys() & {"PATH", "PYTHONPATH"}:
        return {}
    home = env.get("TRITON_HOME") or os.path.expanduser("~")
    shared = Path(env.get("TRITON_CACHE_DIR") or Path(home, ".triton", "cache"))
    return {"TRITON_CACHE_DIR": str(shared / f"regress-{toolchain.digest[:16]}")}


def _prepend(folder: Path, search_path: str) -> str:
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join(dict.fromkeys([str(folder), *others]))
