"""A line for each stored gate, compare and bisect."""

import shlex
from typing import Any

from regress.history.catalog import Run
from regress.model import Record
from regress.reports.text import counted

_GATE_TONES = {"accept": "good", "reject": "bad", "inconclusive": "warning"}


class Decision(Record):
    run: Run
    outcome: str
    tone: str
    title: str
    detail: str = ""
    reported: bool = True


def decision_of(run: Run, report: dict[str, Any] | None) -> Decision:
    if report is None:
        outcome = "unfinished" if run.status == "running" else run.status
        return Decision(run, outcome, "quiet", shlex.join(["regress", *run.argv]), reported=False)
    return _of_bisect(run, report) if run.kind == "bisect" else _of_gate(run, report)


def short_name(name: str) -> str:
    is_commit = len(name) in (40, 64) and not name.strip("0123456789abcdef")
    return name[:12] if is_commit else name


def _of_gate(run: Run, report: dict[str, Any]) -> Decision:
    changes = [row["change"] for row in report["results"]]
    order = ("regressed", "inconclusive", "improved", "unchanged")
    detail = ", ".join(f"{changes.count(change):,} {change}" for change in order if change in changes)
    title = f"{report['baseline']} → {report['candidate']}"
    return Decision(run, report["decision"], _GATE_TONES[report["decision"]], title, detail)


def _of_bisect(run: Run, report: dict[str, Any]) -> Decision:
    title = f"{report['case'] or 'bisect ' + report['kind']} {report['test'] or ''}".strip()
    detail = f"{counted(report['runs'], 'run')}, {counted(report['builds'], 'build')}"
    answered = report["status"] in ("found", "range")
    if answered:
        ends = dict.fromkeys(map(short_name, report["culprits"][:1] + report["culprits"][-1:]))
        detail = f"{' to '.join(ends)}, after {detail}"
    return Decision(run, report["status"].replace("_", " "), "info" if answered else "warning", title, detail)
