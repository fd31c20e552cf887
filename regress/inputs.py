"""Reads the user's TOML files and checks them against a schema, with errors that name the place and the cure."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli  # The standard library's parser, compiled: twice as fast on a generated suite.

from regress.errors import InputError, suggestion

Schema = TypeVar("Schema")

_QUOTED_CHARACTERS = 200
_TOML_WORDS = {"object": "table", "str": "string", "array": "list", "bool": "boolean", "int": "integer"}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        hint = "; write a backslash inside 'single quotes'" if "escape" in str(error).lower() else ""
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip(" \t") if place else ""
        quoted = f" in {line[:_QUOTED_CHARACTERS]!r}" if line else ""
        raise InputError(f"{path}: is not valid TOML: {error}{quoted}{hint}") from error


def conform(table: Any, schema: type[Schema], place: str) -> Schema:
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        fault, _, inner = str(error).partition(" - at `$")
        inner = inner.rstrip("`")
        where = f"{place}, {inner.lstrip('.')}" if inner else place
        raise InputError(f"{where}: {_reworded(fault, schema, inner)}") from error


def storable(record: Schema) -> Schema:
    """Refuses the numbers that TOML has, and that workers and the database do not."""
    try:
        msgspec.msgpack.encode(record)
        as_stored(record)
    except OverflowError as error:
        raise InputError("an integer takes more than 64 bits; write it as a string") from error
    except msgspec.ValidationError as error:
        key = re.findall(r"\.(\w+)", str(error))[-1]
        cure = 'write "inf", and use it as "{{ name | float }}"' if key == "params" else "give a finite number"
        raise InputError(f"{key}: inf and nan cannot be stored here; {cure}") from error
    return record


def as_stored(record: Schema) -> Schema:
    """As the database gives it back: JSON has no inf and no nan."""
    return msgspec.json.decode(msgspec.json.encode(record), type=type(record))


def _reworded(fault: str, schema: type, inner: str) -> str:
    if unknown := re.match(r"Object contains unknown field `(.*)`", fault, re.DOTALL):
        return f"unknown key {unknown[1]!r}; {suggestion(unknown[1], _keys_at(schema, inner))}"
    if missing := re.match(r"Object missing required field `(.*)`", fault):
        return f"the key {missing[1]!r} is missing; add it"
    fault = re.sub(r" \| null|null \| ", "", fault)
    fault = re.sub(r"\b(object|str|array|bool|int)\b", lambda word: _TOML_WORDS[word[0]], fault)
    return fault[0].lower() + fault[1:].replace("`", "").replace(" | ", " or ")


def _keys_at(schema: type, inner: str) -> list[str]:
    """The keys of the table that a path such as `.args[0].fields[1]` leads to."""
    table = _table_in(msgspec.inspect.type_info(schema))
    for key in re.findall(r"\.(\w+)", inner):
        if table is not None:
            table = _table_in(next(field.type for field in table.fields if field.name == key))
    return [field.name for field in table.fields] if table else []


def _table_in(kind: msgspec.inspect.Type) -> msgspec.inspect.StructType | None:
    if isinstance(kind, msgspec.inspect.StructType):
        return kind
    members = [
        *getattr(kind, "types", ()),
        getattr(kind, "item_type", None),
        getattr(kind, "value_type", None),
    ]
    return next(filter(None, (_table_in(member) for member in members if member)), None)
