"""The stored reports of gates, compares and bisects."""

import shlex
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import select

from regress.bisect.summary import Level
from regress.db.schema import runs
from regress.history.catalog import Catalog, Run
from regress.model import Record
from regress.reports.dashboard.charts import short_name
from regress.reports.text import counted

MOST_DECISIONS = 200  # The latest. One gate's page may list thousands of cases.
_GATE_TONES = {"accept": "good", "reject": "bad", "inconclusive": "warning"}


class Decision(Record):
    run: Run
    outcome: str
    tone: str
    title: str
    detail: str = ""
    template: str | None = None  # None: it has no report, and so no page.


def decisions_of(catalog: Catalog) -> Iterator[tuple[Decision, Any]]:
    """Newest first, each with its report."""
    chosen = [run for run in catalog.runs.values() if run.kind in ("gate", "compare", "bisect")]
    for run in sorted(chosen, key=lambda run: -run.started)[:MOST_DECISIONS]:
        report = catalog.connection.execute(select(runs.c.report).where(runs.c.id == run.id)).scalar()
        if report is None:
            outcome = "unfinished" if run.status == "running" else run.status
            yield Decision(run, outcome, "quiet", shlex.join(["regress", *run.argv])), None
        elif run.kind == "bisect":
            yield _of_bisect(run, report), report | {"levels": msgspec.convert(report["levels"], list[Level])}
        else:
            yield _of_gate(run, report), report


def _of_gate(run: Run, report: dict[str, Any]) -> Decision:
    changes = [row["change"] for row in report["results"]]
    order = ("regressed", "inconclusive", "improved", "unchanged")
    detail = ", ".join(f"{changes.count(change):,} {change}" for change in order if change in changes)
    title = f"{report['baseline']} → {report['candidate']}"
    return Decision(run, report["decision"], _GATE_TONES[report["decision"]], title, detail, "gate.html")


def _of_bisect(run: Run, report: dict[str, Any]) -> Decision:
    title = f"{report['case'] or report['kind']} {report['test'] or ''}".strip()
    detail = f"{counted(report['runs'], 'run')}, {counted(report['builds'], 'build')}"
    answered = report["status"] in ("found", "range")
    if answered:
        ends = dict.fromkeys(map(short_name, report["culprits"][:1] + report["culprits"][-1:]))
        detail = f"{' to '.join(ends)}, after {detail}"
    return Decision(
        run, report["status"].replace("_", " "), "info" if answered else "warning", title, detail, "bisect.html"
    )
