"""The built-in report formats."""

import json
from typing import Any

import msgspec

from regress.reports import markdown, terminal
from regress.reports.document import Report, Reporter

JSON_SCHEMA = 1


def json_object(data: dict[str, Any]) -> str:
    # Through msgspec first, which knows records and writes NaN as null; then all in ASCII.
    return json.dumps(msgspec.json.decode(msgspec.json.encode({"schema": JSON_SCHEMA, **data})), indent=2)


def _junit(report: Report) -> str:
    from regress.reports import junit

    return junit.render(report)


def builtin_reporters() -> list[Reporter]:
    return [
        Reporter("terminal", terminal.render),
        Reporter("json", lambda report: json_object(report.data)),
        Reporter("markdown", markdown.render),
        Reporter("junit", _junit),
    ]
