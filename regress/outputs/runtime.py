"""The messages of ROCm's runtime, which tell a kernel's fault from the machine's and from a wrong build."""

import re

from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading

NO_GPU = "there is no GPU"
NO_GPU_ADVICE = "Run it on a GPU host, or add --simulate to run it on a simulated gfx1250."

# A test of error handling prints a status by name too, so the name counts only in an error message.
_AFTER_ERROR = r"(?i:(?<=error: )|(?<=failed: ))"
_MACHINE_FAULTS = {
    "the machine failed": re.compile(
        r"[DS]RAM ECC failure|reason ?: ?ECC|uncorrectable ECC error|invalid device ordinal"
    ),
    NO_GPU: re.compile(
        rf"no ROCm-capable device is detected|No HIP GPUs are available|{_AFTER_ERROR}hipErrorNoDevice"
        r"|(?<=Error: )(?:Torch not compiled with CUDA enabled|Found no NVIDIA driver|0 active drivers)"
    ),
    "the GPU has too little memory": re.compile(
        r"(?i:hip (?:runtime )?error\W+)out of memory|(?<=[:-] )HSA_STATUS_ERROR_OUT_OF_RESOURCES"
    ),
}
# A program may recover from these. Each must follow a colon or a bracket, so that quoted source code does not count.
_SHORTAGE = re.compile(
    r"(?<=[:\]] ) ?(?:(?:HIP |CUDA )?out of memory|std::bad_alloc|Cannot allocate memory|No space left on device"
    rf"|Disk quota exceeded)|{_AFTER_ERROR}hipErrorOutOfMemory|\bMemoryError(?=: |$)"
)
_WRONG_BUILD = re.compile(
    r"hipErrorNoBinaryForGpu|invalid device function|no kernel image is available|kernel image is invalid"
    r"|invalid kernel file|shared object initialization failed|HSA_STATUS_ERROR_INVALID_(?:CODE_OBJECT|ISA\b)"
    rf"|{_AFTER_ERROR}hipErrorInvalid(?:Image|KernelFile)"
)
_CRASHES = (  # What a message holds, and how the fault is named: without the GPU's number or an address.
    (re.compile(r"Memory access fault by GPU(?:.*Reason: ([^.]*))?"), "GPU memory access fault"),
    (re.compile(r"HW Exception by GPU(?:.*reason ?: ?(.*\w))?"), "GPU hardware exception"),
    (re.compile(r"an illegal memory access was encountered()"), "GPU memory access fault"),
    # With core files off, HIP 7 prints only these two, and the process lives on.
    (re.compile(r"(?:Memory Fault Error \[|Queue error - HSA_STATUS_ERROR_MEMORY_FAULT)()"), "GPU memory access fault"),
    (re.compile(r"(?:[Aa]borting with error ?: ?|Queue error - )(HSA_STATUS_\w+)"), "GPU queue aborted"),
    (re.compile(r"(unspecified launch failure|device-side assert triggered)"), "GPU fault"),
)


class RuntimeReader(OutputReader):
    name = "gpu-runtime"
    markers = (
        *(" by GPU", "borting with error", "an illegal memory access", "uncorrectable ECC", "HSA_STATUS_ERROR_"),
        *("Memory Fault Error", "unspecified launch failure", "device-side assert triggered"),
        *("no ROCm-capable device", "No HIP GPUs", "invalid device ", "hipError", " kernel image is "),
        *("invalid kernel file", "shared object initialization", "out of memory", "bad_alloc", "MemoryError"),
        *("Cannot allocate memory", "No space left", "Disk quota"),
        *("Torch not compiled with", "Found no NVIDIA driver", "0 active drivers"),
    )

    def read_line(self, line: str, reading: Reading) -> None:
        line = line.strip()
        for name, pattern in _MACHINE_FAULTS.items():
            if fault := pattern.search(line):
                advice = f"\n{NO_GPU_ADVICE}" if name == NO_GPU else ""
                reading.report(Outcome.ERROR, f"{name}: {fault[0]}\n{line}{advice}", machine_fault=True)
        if fault := _SHORTAGE.search(line):
            reading.shortage(f"the machine ran out of memory or disk space: {fault[0].strip()}\n{line}")
        if fault := _WRONG_BUILD.search(line):
            reading.report(Outcome.ERROR, f"the GPU cannot load the program's code: {fault[0]}\n{line}")
        for pattern, name in _CRASHES:
            if fault := pattern.search(line):
                reading.report(Outcome.CRASH, f"{name}: {fault[1]}\n{line}" if fault[1] else f"{name}\n{line}")
