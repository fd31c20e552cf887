"""Reads the user's TOML files and checks them against a schema, with errors that say where and how to fix them."""

import io
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli  # The standard library's parser, compiled: twice as fast on a generated suite.

from regress.errors import InputError, suggestion

Schema = TypeVar("Schema")

MAX_FILE_BYTES = 32 << 20
MAX_NESTING = 32  # Tables and lists inside one another. Structs within structs take about ten levels.
_QUOTED_CHARACTERS = 200
_HUGE_INTEGER = "an integer takes more than 64 bits; write it as a string"
_TOML_WORDS = {"object": "table", "str": "string", "array": "list", "bool": "boolean", "int": "integer"}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:  # A pipe or a device has no size, so the read is limited as well.
            is_too_large = path.stat().st_size > MAX_FILE_BYTES
            data = b"" if is_too_large else file.read(MAX_FILE_BYTES + 1)
        if is_too_large or len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        table = tomli.loads(text)
        _check_values(table, MAX_NESTING)
    except tomli.TOMLDecodeError as error:
        hint = "; write a backslash inside 'single quotes'" if "escape" in str(error).lower() else ""
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip(" \t") if place else ""
        quoted = f" in {line[:_QUOTED_CHARACTERS]!r}" if line else ""
        raise InputError(f"{path}: is not valid TOML: {error}{quoted}{hint}") from error
    except RecursionError as error:
        raise InputError(f"{path}: tables or lists are nested deeper than the limit of {MAX_NESTING}") from error
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {_HUGE_INTEGER}") from error
    return table


def _check_values(container: dict[str, Any] | list[Any], levels: int) -> None:
    """Raises what the parser itself raises when it meets its own, much higher, limits."""
    if not levels:
        raise RecursionError
    for value in container.values() if isinstance(container, dict) else container:
        if isinstance(value, dict | list):
            _check_values(value, levels - 1)
        elif isinstance(value, int) and value.bit_length() > 64:
            raise OverflowError


def check_environment(env: dict[str, str]) -> None:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"env: {name!r} cannot be a variable; remove any '=' in its name, and any NUL")


def conform(table: Any, schema: type[Schema], place: str | None = None) -> Schema:
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        fault, _, inner = str(error).partition(" - at `$")
        inner = inner.rstrip("`")
        where, problem = ", ".join(filter(None, [place, inner.lstrip(".")])), _in_toml_terms(fault, schema, inner)
        raise InputError(f"{where}: {problem}" if where else problem) from error


def storable(record: Schema) -> Schema:
    """Refuses a record with numbers that TOML allows, but that cannot be sent to a worker or stored."""
    try:
        msgspec.msgpack.encode(record)
        as_stored(record)
    except OverflowError as error:
        raise InputError(_HUGE_INTEGER) from error
    except msgspec.ValidationError as error:
        key = re.findall(r"\.(\w+)", str(error))[-1]
        fix = 'write "inf", and use it as "{{ name | float }}"' if key == "params" else "give a finite number"
        raise InputError(f"{key}: inf and nan cannot be stored here; {fix}") from error
    return record


def as_stored(record: Schema) -> Schema:
    """The record as it would be read back from the database, whose JSON has no inf and no nan."""
    return msgspec.json.decode(msgspec.json.encode(record), type=type(record))


def _in_toml_terms(fault: str, schema: type, inner: str) -> str:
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
    members = [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]
    return next(filter(None, (_table_in(member) for member in members if member)), None)
