"""Renders the templates. Whatever they print is text: escaped, and with control characters spelled out."""

import re
import time
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from regress.flaky.intervals import percent, rate_of
from regress.history.commands import in_folder_of
from regress.reports.dashboard.case import day, interval_text
from regress.reports.dashboard.charts import belief_chart
from regress.reports.dashboard.folder import case_page, run_page
from regress.reports.dashboard.overview import kind_of
from regress.reports.history import commits_text
from regress.reports.rates import SIMULATOR_NOTE
from regress.reports.text import counted, excerpt, one_line, printable, short_name
from regress.resources import shipped


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("dashboards")),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "belief_chart": belief_chart,
        "case_page": case_page,
        "commits": commits_text,
        "counted": counted,
        "day": day,
        "excerpt": excerpt,
        "interval": interval_text,
        "kind": kind_of,
        "moment": lambda moment: time.strftime("%Y-%m-%d %H:%M", time.gmtime(moment)),
        "number": _number,
        "one_line": one_line,
        "percent": percent,
        "run_page": run_page,
        "script_data": _script_data,
        "short_name": short_name,
    }
    # A command with a control character in it cannot be shown as it would have to be typed.
    environment.tests["pastable"] = lambda line: bool(line) and printable(line) == line
    environment.tests["web_address"] = lambda text: re.match(r"https?://\S+$", text or "") is not None
    environment.globals |= {"in_folder_of": in_folder_of, "rate_of": rate_of, "simulator_note": SIMULATOR_NOTE}
    return environment


def _number(value: float | None) -> str:
    if value is None:
        return "not finite"
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _shown(value: Any) -> Any:
    return value if type(value) is not str or value.isprintable() else printable(value)


def _script_data(data: Any) -> Markup:
    """Without a `<`, nothing in it can end its script element or open a comment."""
    return Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))
