"""What this host's files and variables say about ROCm, without calling HIP."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

DRIVER = "/dev/kfd"
DRIVER_MODULE = "/sys/module/amdgpu"  # A container sees this even if it was not given the device.
PCI_DEVICES = "/sys/bus/pci/devices"
LIBRARY = "libamdhip64.so"
MODEL_VARIABLE = "HSA_MODEL_TOPOLOGY"  # While it is set, ROCm runs on AMD's functional model and not on a GPU.


def rocm_root(env: Mapping[str, str]) -> str | None:
    return env.get("ROCM_PATH") or env.get("ROCM_HOME")


def runtime_in(root: str) -> Path | None:
    """A wheel has only the versioned name of the library."""
    return min(Path(root, "lib").glob(f"{LIBRARY}*"), default=None)


def may_have_runtime(env: Mapping[str, str]) -> bool:
    """Looks where hip-python does. If the driver is present, the dynamic loader may know of another place."""
    folders = filter(None, env.get("LD_LIBRARY_PATH", "").split(":"))
    paths = [DRIVER, *(os.path.join(folder, LIBRARY) for folder in folders)]
    if runtime_in(rocm_root(env) or "/opt/rocm") or any(map(os.path.exists, paths)):
        return True
    return "librocjitsu" in env.get("LD_PRELOAD", "") or find_spec("rocm_sdk") is not None


def driver_problem() -> str | None:
    """The two usual reasons why a runtime finds no GPU on a host that has one."""
    if not os.path.exists(DRIVER):
        return f"there is no {DRIVER} (a container needs `--device {DRIVER} --device /dev/dri`)"
    if not os.access(DRIVER, os.R_OK | os.W_OK):
        return f"this user may not open {DRIVER} (join its group, which is usually `render`)"
    return None


def card_address(bus: str) -> str:
    """HIP numbers a card's partitions as PCI functions .1, .2 and so on, which the system does not have.

    A fault in one partition resets the whole card, so regress treats them as one GPU.
    """
    return bus if os.path.exists(f"{PCI_DEVICES}/{bus.lower()}") else f"{bus.partition('.')[0]}.0"
