"""Result files: which reader takes one, and what it says."""

import copy
from collections.abc import Sequence
from pathlib import Path

from regress.errors import InputError
from regress.outputs.base import OutputReader, Reading
from regress.outputs.reading import Ledger
from regress.outputs.scanner import Scanner

FILE_BYTES = 256 * 1024 * 1024  # A result file is parsed in memory. A million tests take less than this.


def read_result_file(path: Path, readers: Sequence[OutputReader]) -> Ledger | None:
    """What the file says, or None if no reader knows its format. Raises `InputError` for a damaged one."""
    try:
        if path.stat().st_size > FILE_BYTES:
            raise InputError(f"{path}: a result file may have {FILE_BYTES >> 20} MiB at most; split the run")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    for reader in readers:
        ledger = Scanner(readers).ledger
        try:
            if copy.deepcopy(reader).read_file(data, Reading(ledger, reader.name)):
                ledger.recognised[reader.name] = None
                return ledger
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
    return None
