"""The JSON and the CSV of `history`."""

import csv
import io
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from regress.history.query import History, HistoryRow
from regress.history.series import SeriesKey
from regress.history.summary import CellSummary
from regress.model import Outcome
from regress.reports.text import one_line

_CSV_COLUMNS = (
    *("case", "test", "toolchain", "toolchain_digest", "runner", "simulated", "device_model", "launched"),
    *("runs", "hits", "low", "high", "verdict", "expected", "xfail", *Outcome),
    *(
        "signature",
        "hit_attempts",
        "run_ids",
        "step",
        "first",
        "last",
        "commit",
        "filtered",
        "races",
        "simulator_model",
    ),
)


def row_data(row: HistoryRow) -> dict[str, Any]:
    data = asdict(row) | {"interval_method": "anytime"}
    return {name: value for name, value in data.items() if value or name not in ("test", "step")}


def history_csv(history: History) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in history.rows:
        cells = asdict(row) | {outcome: row.outcomes.get(outcome, 0) for outcome in Outcome}
        cells |= {
            "low": row.interval[0],
            "high": row.interval[1],
            "signature": max(row.signatures, key=row.signatures.__getitem__, default=""),
            "hit_attempts": " ".join(map(str, row.hit_attempts)),
            "run_ids": " ".join(map(str, row.run_ids)),
            "first": datetime.fromtimestamp(row.first, UTC).isoformat(timespec="seconds"),
            "last": datetime.fromtimestamp(row.last, UTC).isoformat(timespec="seconds"),
        }
        writer.writerow({name: _spreadsheet_safe(value) for name, value in cells.items()})
    return text.getvalue()


def _spreadsheet_safe(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def summary_data(history: History) -> dict[str, Any]:
    summary = history.summary
    bisects = {point.change.key: point.bisects for point in history.change_points}
    return {
        "changes": [
            _named(each.key)
            | {"change": direction, "before": _side(each.before), "after": _side(each.after)}
            | asdict(each.onset)
            | {"bisect_commands": bisects.get(each.key, [])}
            for direction in ("worse", "suspect", "better")
            for each in summary.news(direction)
        ],
        "metric_regressions": [
            _named(each.key) | {"metric": each.name, "before": each.before, "after": each.after} | asdict(each.onset)
            for each in summary.metric_regressions
        ],
        "new_signatures": [
            _named(each.key) | {"signature": each.text, "since": each.since, "attempt": each.attempt}
            for each in summary.new_signatures
        ],
        "flakes": [
            _named(each.key) | {"signature": each.signature, "first": each.first, "last": each.last}
            for each in summary.flakes
        ],
        "signatures": [
            {"signature": each.text, "simulated": each.simulated, "count": each.count, "cases": len(each.keys)}
            | {"first": each.first, "last": each.last, "attempt": each.attempt}
            for each in summary.signatures
        ],
        "conditions": summary.conditions,
        "unexpected_passes": [_named(each.key) | {"xfail": each.entry.reason} for each in summary.unexpected_passes],
        "quarantine": [
            _named(each.key)
            | {
                "status": each.status,
                "reason": each.entry.reason,
                "ticket": each.entry.ticket,
                "until": each.entry.until,
            }
            for each in summary.quarantine
        ],
    }


def _named(key: SeriesKey) -> dict[str, Any]:
    test = {"test": key.test} if key.test else {}
    return {"case": key.case, **test, "runner": key.runner, "simulated": key.simulated}


def _side(counts: CellSummary) -> dict[str, Any]:
    return {"toolchain": counts.toolchain, "since": counts.since, "summary": counts.text, "attempt": counts.attempt}
