"""The flags that give a compiler HIP's headers and device libraries: a ROCm root's, or else those of regress."""

import re
from pathlib import Path

from regress.model import Toolchain
from regress.targets import instruction_set_of

HEADERS = Path(__file__).parent / "include"
MAIN_HEADER = "include/hip/hip_runtime.h"

_BITCODE_FOLDERS = ("amdgcn/bitcode", "lib/llvm/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode")
_CONTROL_CONSTANTS = Path(__file__).parent / "oclc_constants.h"


def rocm_root_of(toolchain: Toolchain) -> Path | None:
    root = toolchain.rocm or toolchain.root
    return Path(root) if root and Path(root, MAIN_HEADER).is_file() else None


def device_libraries(toolchain: Toolchain) -> list[Path]:
    """No dependency file lists these."""
    root = toolchain.rocm or toolchain.root
    return [file for folder in _BITCODE_FOLDERS for file in Path(root).glob(f"{folder}/*.bc")] if root else []


def header_flags(toolchain: Toolchain) -> list[str]:
    """For either side of a HIP compilation."""
    if (root := rocm_root_of(toolchain)) is None:
        # If clang finds any ROCm, as through $ROCM_PATH, it wraps the C++ headers in ones that need ROCm's own.
        unwrapped = ["--start-no-unused-arguments", "-nohipwrapperinc", "--end-no-unused-arguments"]
        return [*unwrapped, "-nogpuinc", "-isystem", str(HEADERS), "-include", "hip/hip_runtime.h"]
    # Without a version file, clang assumes HIP 3.5, and leaves out the wrapper that later headers need.
    has_version = any((root / name).is_file() for name in ("share/hip/version", "bin/.hipVersion"))
    return [f"--rocm-path={root}", *([] if has_version or not toolchain.rocm else ["--hip-version=6.0"])]


def device_library_flags(toolchain: Toolchain, arch: str) -> list[str]:
    root = rocm_root_of(toolchain)
    if root is None:
        return ["-nogpulib"]
    libraries = device_libraries(toolchain)
    if toolchain.rocm and not libraries:
        return _loose_library_flags(root, arch)
    # Clang looks behind the root's `amdgcn` link, which the rocm-sdk-core wheel lacks, and in its own resources.
    if libraries and not (root / "amdgcn/bitcode").is_dir():
        return [f"--rocm-device-lib-path={libraries[0].parent}"]
    return []


def _loose_library_flags(root: Path, arch: str) -> list[str]:
    """Triton's wheel has only ocml.bc and ockl.bc, without the small libraries that set their control constants."""
    files = [file for name in ("ocml", "ockl") if (file := root / "lib" / f"{name}.bc").is_file()]
    linked = [word for file in files for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(file))]
    return ["-nogpulib", *linked, f"-DREGRESS_ISA_VERSION={_isa_version(arch)}", "-include", str(_CONTROL_CONSTANTS)]


def _isa_version(arch: str) -> int:
    """As the device libraries number processors: gfx942 is 9402, and gfx1250 is 12500."""
    named = re.match(r"gfx(\d+)(\d)([0-9a-f])\b", instruction_set_of(arch))
    return int(named[1]) * 1000 + int(named[2]) * 100 + int(named[3], 16) if named else 0
