"""The messages of ROCm's runtime, which tell a kernel's fault from the machine's and from a wrong build."""

import re

from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading

_MACHINE = re.compile(
    r"[DS]RAM ECC failure|reason ?: ?ECC|uncorrectable ECC error|no ROCm-capable device is detected"
    r"|invalid device ordinal"
)
_WRONG_BUILD = re.compile(
    r"hipErrorNoBinaryForGpu|invalid device function|no kernel image is available|kernel image is invalid"
)
_CRASHES = (  # What a message holds, and how the fault is named: without the GPU's number or an address.
    (re.compile(r"Memory access fault by GPU(?:.*Reason: ([^.]*))?"), "GPU memory access fault"),
    (re.compile(r"HW Exception by GPU(?:.*reason ?: ?(.*\w))?"), "GPU hardware exception"),
    (re.compile(r"aborting with error ?: ?(HSA_STATUS_\w+)"), "GPU queue aborted"),
    (re.compile(r"an illegal memory access was encountered()"), "GPU memory access fault"),
)


class RuntimeReader(OutputReader):
    name = "gpu-runtime"
    markers = (
        *(" by GPU", "aborting with error", "an illegal memory access", "uncorrectable ECC"),
        *("no ROCm-capable device", "invalid device ", "hipErrorNoBinaryForGpu", " kernel image is "),
    )

    def read_line(self, line: str, reading: Reading) -> None:
        if fault := _MACHINE.search(line):
            reading.report(Outcome.ERROR, f"the machine failed: {fault[0]}\n{line.strip()}", machine_fault=True)
        elif fault := _WRONG_BUILD.search(line):
            reading.report(Outcome.ERROR, f"the program was not built for this GPU: {fault[0]}\n{line.strip()}")
        for pattern, name in _CRASHES:
            if fault := pattern.search(line):
                reading.report(Outcome.CRASH, f"{': '.join(filter(None, [name, fault[1]]))}\n{line.strip()}")
