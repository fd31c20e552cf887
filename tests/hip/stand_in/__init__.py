"""A stand-in `libamdhip64.so`: GPUs that are the simulator underneath, and that fail on request."""

import shutil
import subprocess
from pathlib import Path

from regress.hip_runtime.environment import runtime_library, runtime_variables

SOURCES = Path(__file__).parent


def build(root):
    """Makes `root` something that ROCM_PATH can name."""
    (root / "lib").mkdir(parents=True)
    library = root / "lib" / "libamdhip64.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", library, SOURCES / "libamdhip64.c"], check=True)
    # The runner names the runtime by the libamdhip64 that is mapped, so the one underneath gets another name.
    shutil.copy(runtime_library(), root / "simulated.so")
    (root / "libregress_sim.so").symlink_to(runtime_library().with_name("libregress_sim.so"))
    return root


class Host:
    """Any process with `env` in its environment sees these GPUs."""

    def __init__(self, root, state, objdump, archs=("gfx1250",)):
        self.state = state
        state.mkdir(exist_ok=True)
        (state / "log").touch()
        self.env = {
            "ROCM_PATH": str(root),
            "REGRESS_LOCK_DIR": str(state),
            "REGRESS_GPU_RESET_SECONDS": "0",
            "STAND_IN_GPUS": ",".join(archs),
            "STAND_IN_STATE": str(state),
            "STAND_IN_RUNTIME": str(root / "simulated.so"),
            **runtime_variables(objdump),
        }

    def inject(self, launch, fault):
        """One of: sticky, abort, hang, lose, kill, ecc, "status NUMBER" or "print TEXT"."""
        (self.state / f"fault-{launch}").write_text(fault)

    def spoil(self, process):
        """It aborts in its next copy, as it may after a reset."""
        (self.state / f"spoilt-{process}").touch()

    @property
    def launches(self):
        """The GPU and the process of each, in order."""
        return [tuple(map(int, line.split())) for line in (self.state / "log").read_text().splitlines()]
