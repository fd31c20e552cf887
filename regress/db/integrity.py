"""Finds damage that SQLite does not report while reading, such as a row that was edited or deleted by hand."""

from collections.abc import Iterator

from sqlalchemy import JSON, Connection, Float, Table, Text

from regress.db.schema import metadata
from regress.model import Outcome

_JSON_LISTS = ("argv", "tests")  # The other JSON columns hold objects, but for a note's value, which may be anything.
_LAST_TIME = 253_402_000_000  # Python's dates end with the year 9999.


def first_damage(connection: Connection) -> str | None:
    """Reads the whole database."""
    if (health := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
        return str(health)
    if orphan := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        return f"a row of {orphan.table} refers to a missing row of {orphan.parent}"
    for table in metadata.sorted_tables:
        is_sound = " AND ".join(_conditions(table))
        if row := connection.exec_driver_sql(f"SELECT rowid FROM {table.name} WHERE NOT ({is_sound})").first():
            return f"row {row[0]} of {table.name} holds a value that regress never writes"
    return None


def _conditions(table: Table) -> Iterator[str]:
    """What holds of each sound row, in SQL. A condition is NULL for a NULL value, and so does not fail."""
    for column in table.columns:
        name = column.name
        if name == "value":
            yield "json_valid(value)"
        elif isinstance(column.type, JSON):
            kind = "array" if name in _JSON_LISTS else "object"
            yield f"CASE WHEN json_valid({name}) THEN json_type({name}) = '{kind}' ELSE {name} IS NULL END"
        elif isinstance(column.type, Float):
            yield f"abs({name}) < {_LAST_TIME} AND typeof({name}) != 'text'"
        else:
            yield f"typeof({name}) IN ('null', '{'text' if isinstance(column.type, Text) else 'integer'}')"
    if table.name == "attempts":
        yield f"hits BETWEEN 0 AND runs AND outcome IN {tuple(map(str, Outcome))}"
