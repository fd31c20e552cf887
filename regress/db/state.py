"""Stores the records that a resumed run needs, as one row of `notes` for each field.

A row's key is the field's name, with spaces for underscores. So a record may gain fields, but a field that a release
has stored keeps its name, and no two records of one run share a field name.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from regress.errors import InputError

State = TypeVar("State", bound=msgspec.Struct)


def notes_from_state(state: msgspec.Struct) -> dict[str, Any]:
    values = {_key_of(field): getattr(state, field.name) for field in msgspec.structs.fields(state)}
    return msgspec.json.decode(msgspec.json.encode(values, order="deterministic"), type=dict[str, Any])


def state_from_notes(kind: type[State], notes: Mapping[str, Any]) -> State:
    """A field that has no row takes its default."""
    values = {}
    for field in msgspec.structs.fields(kind):
        key = _key_of(field)
        if key in notes:
            values[field.encode_name] = notes[key]
        elif entries := _entries_of(key, notes):
            values[field.encode_name] = entries
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"the run's stored state is damaged ({error}); start afresh without --resume") from error


def _key_of(field: msgspec.structs.FieldInfo) -> str:
    return field.encode_name.replace("_", " ")


def _entries_of(key: str, notes: Mapping[str, Any]) -> dict[str, Any]:
    """Version 0.1.0 gave each entry of some dicts a row of its own, with the entry's key after the field's."""
    return {name.removeprefix(f"{key} "): value for name, value in notes.items() if name.startswith(f"{key} ")}
