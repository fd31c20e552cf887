"""Tells XML and JSON from a log, and decodes JSON for the readers that take it."""

import json
import re
from typing import TypeVar

import msgspec

Shape = TypeVar("Shape")

# Python writes an undecodable byte as a lone surrogate, which SQLite cannot store. Group 1 matches valid escapes.
_LONE_SURROGATE = re.compile(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


def _opening(data: bytes) -> str:
    return data[:512].decode(json.detect_encoding(data), errors="ignore").lstrip()


def is_xml(data: bytes) -> bool:
    return _opening(data).startswith(("<?xml", "<!", "<testsuite"))


def is_json(data: bytes) -> bool:
    return bool(re.match(r'\{\s*("|\}|$)', _opening(data)))


def json_as(shape: type[Shape], data: bytes, *keys: str) -> Shape | None:
    """None unless the data is a JSON object with those keys. Raises `ValueError` for a damaged one."""
    if not is_json(data):
        return None
    try:
        text = data.decode(json.detect_encoding(data), errors="replace")
        document = json.loads(_LONE_SURROGATE.sub(lambda found: found[1] or "?", text))
        return msgspec.convert(document, shape) if all(key in document for key in keys) else None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"the JSON is cut short or damaged ({error}); write the file again") from error
    except msgspec.ValidationError as error:
        raise ValueError(f"the JSON is not a result file of a known kind ({error})") from error
