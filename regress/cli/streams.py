"""Standard output and error that survive their reader: `| head` must cost neither the run nor its exit code."""

import io
import os
import sys
from typing import Any


class _ForgivingFile(io.FileIO):
    """Discards what cannot be written, if the error is of the given kind."""

    def __init__(self, descriptor: int, ignored: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._ignored = ignored

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except self._ignored:
            return len(data)


def protect_standard_streams() -> None:
    # Were a standard descriptor left closed, the next file opened would take its number and get its output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    encoding = sys.stdout.encoding if sys.stdout else None
    sys.stdout = _text_stream(_ForgivingFile(1, BrokenPipeError), encoding)
    sys.stderr = _text_stream(_ForgivingFile(2, OSError), encoding)  # Progress is not worth a run, whatever failed.


def _text_stream(file: io.FileIO, encoding: str | None) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, errors="backslashreplace", line_buffering=True)
