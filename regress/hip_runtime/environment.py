"""The variables that put the simulated HIP runtime in place of the real one, in a command and all its children."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from regress.cache import cache_folder
from regress.errors import MachineError
from regress.model import digest_of
from regress.sim.library import native_folder
from regress.sim.records import RECORD_FORMAT
from regress.sim.settings import Settings

REPORT_FOLDER = "REGRESS_HIP_REPORT"  # Each attempt needs an empty one of its own.

# With an audit library, glibc sizes static TLS before it loads a program's libraries, and jemalloc's would not fit.
_ROOM_FOR_TLS = "glibc.rtld.optional_static_tls=8192"
_DECODER_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "TMPDIR")


def runtime_library() -> Path:
    """The file to link a program with, or to open. Its soname is the real library's."""
    return native_folder() / "libamdhip64.so"


def runtime_variables(objdump: str, settings: Settings | None = None, races: bool = False) -> dict[str, str]:
    """What the runtime reads when it is first called, besides $REGRESS_SEED and the report folder."""
    settings = settings or Settings()
    inherited = [f"{name}={os.environ[name]}" for name in _DECODER_VARIABLES if name in os.environ]
    decoder = ["/usr/bin/env", "-i", *inherited, sys.executable, "-P", "-m", "regress.hip_runtime.decoder", objdump]
    return {
        "REGRESS_HIP_DECODER": shlex.join(decoder),
        "REGRESS_HIP_CACHE": str(cache_folder("decoded") / digest_of([RECORD_FORMAT, objdump])[:16]),
        "REGRESS_HIP_ACCUMULATE": settings.accumulate,
        "REGRESS_HIP_BUDGET": str(settings.instruction_budget),
        "REGRESS_HIP_RACES": str(int(races)),
    }


def loader_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Makes the dynamic loader open our library for any `libamdhip64.so*`. `env` is the command's environment."""
    redirector = str(native_folder() / "libregress_redirect.so")
    if ":" in redirector:
        raise MachineError(f"the loader cannot use {redirector}; install regress in a folder with no colon in its name")
    added = {"LD_AUDIT": redirector, "GLIBC_TUNABLES": _ROOM_FOR_TLS}
    return {
        name: ":".join(dict.fromkeys([value, *filter(None, env.get(name, "").split(":"))]))
        for name, value in added.items()
    }
