"""The variables that show the simulated GPU to a command's Python processes."""

import os
from collections.abc import Mapping
from pathlib import Path

from regress.hip_runtime.environment import runtime_library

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


def _prepend(folder: Path, search_path: str) -> str:
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join(dict.fromkeys([str(folder), *others]))
