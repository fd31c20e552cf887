"""Reads result files and saved logs with whichever reader knows their format."""

import copy
import io
import json
from collections.abc import Sequence
from pathlib import Path

from regress.errors import InputError
from regress.model import Result
from regress.outputs.base import OutputReader, Reading
from regress.outputs.capture import READ_BYTES, Capture, ChildExit
from regress.outputs.conclusion import conclude
from regress.outputs.formats import is_json, is_xml
from regress.outputs.reading import ParseState
from regress.outputs.scanner import Scanner

FILE_BYTES = 256 * 1024 * 1024  # A result file is parsed in memory. A million tests take less than this.
OTHER_FORMAT_BYTES = 16 * 1024 * 1024  # A larger file that is neither XML nor JSON is taken for a log.
KNOWN_FILES = "JUnit XML, googletest's JSON or lit's JSON"


def read_result_file(path: Path, readers: Sequence[OutputReader]) -> ParseState | None:
    """What the file says, or None if no reader knows its format. Raises `InputError` for a damaged one."""
    try:
        if path.stat().st_size > FILE_BYTES:
            raise InputError(f"{path}: a result file may have {FILE_BYTES >> 20} MiB at most; split the run")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    for reader in readers:
        state = Scanner(readers).state
        try:
            if copy.deepcopy(reader).read_file(data, Reading(state, reader.name)):
                state.recognised[reader.name] = None
                return state
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
    return None


def read_saved_file(path: Path, readers: Sequence[OutputReader]) -> list[Result]:
    """The results in a result file or a saved log. Raises `InputError` for one that holds none."""
    try:
        with path.open("rb") as file:
            opening = file.read(READ_BYTES)
            if not opening:
                raise InputError(f"{path}: the file is empty; the program may have died before it wrote it")
            is_structured = is_xml(opening) or is_json(opening)
            is_small = path.stat().st_size <= min(OTHER_FORMAT_BYTES, FILE_BYTES)
            state = read_result_file(path, readers) if is_structured or is_small else None
            if state is not None:
                return conclude(state, ChildExit(0))
            if is_structured:
                raise InputError(f"{path}: not a result file of a known kind ({KNOWN_FILES})")
            scanner, capture = Scanner(readers), Capture()
            file.seek(0)
            with io.TextIOWrapper(file, json.detect_encoding(opening), errors="replace") as log:
                while text := log.read(READ_BYTES):
                    scanner.feed_text(text.replace("\xa0", " "))  # A log copied from a web page has them.
                    capture.add(text.encode())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not (state := scanner.finish()).recognised:
        raise InputError(f"{path}: no reader finds a result in it; give {KNOWN_FILES}, or a test program's log")
    return conclude(state, ChildExit(0, output=capture.text()))
