"""A one-line summary of each stored gate, compare and bisect."""

import shlex
from typing import Any

from regress.gate.summary import GateSummary
from regress.history.catalog import StoredReport, StoredRun
from regress.model import Record
from regress.reports.text import counted, short_name

_GATE_TONES = {"accept": "good", "reject": "bad", "inconclusive": "warning"}


class Headline(Record):
    run: StoredRun
    outcome: str
    tone: str
    title: str
    detail: str = ""
    reported: bool = True


def headline_of(run: StoredRun, report: StoredReport | None) -> Headline:
    if report is None:
        outcome = "unfinished" if run.status == "running" else run.status
        return Headline(run, outcome, "quiet", shlex.join(["regress", *run.argv]), reported=False)
    return _of_gate(run, report) if isinstance(report, GateSummary) else _of_bisect(run, report)


def _of_gate(run: StoredRun, gate: GateSummary) -> Headline:
    changes = [row.change for row in gate.results]
    order = ("regressed", "inconclusive", "improved", "unchanged")
    detail = ", ".join(f"{changes.count(change):,} {change}" for change in order if change in changes)
    return Headline(run, gate.decision, _GATE_TONES[gate.decision], f"{gate.baseline} → {gate.candidate}", detail)


def _of_bisect(run: StoredRun, report: dict[str, Any]) -> Headline:
    title = f"{report['case'] or 'bisect ' + report['kind']} {report['test'] or ''}".strip()
    detail = f"{counted(report['runs'], 'run')}, {counted(report['builds'], 'build')}"
    answered = report["status"] in ("found", "range")
    if answered:
        ends = dict.fromkeys(map(short_name, report["culprits"][:1] + report["culprits"][-1:]))
        detail = f"{' to '.join(ends)}, after {detail}"
    return Headline(run, report["status"].replace("_", " "), "info" if answered else "warning", title, detail)
