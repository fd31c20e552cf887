"""What the page of one series shows."""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from markupsafe import Markup, escape
from sqlalchemy import bindparam, select

from regress.db.schema import attempts
from regress.flaky.devices import odd_device
from regress.flaky.intervals import Rate, percent, rate_of
from regress.history.catalog import Catalog
from regress.history.commands import SuggestedCommands
from regress.history.rate_changes import Change
from regress.history.samples import Sample, SignatureCount
from regress.history.series import Series
from regress.history.summary import CellSummary, ChangeSummary
from regress.isa.findings import Finding, static_evidence
from regress.model import COUNTED, HITS, Outcome, Record
from regress.rates.expectations import known_failures
from regress.reports.dashboard.charts import RateChart, rate_chart, sparkline
from regress.reports.text import excerpt, printable, short_name

MOST_SAMPLES = 60  # The limit for the table and for each chart. `regress history -k` lists all samples.
MOST_SIGNATURES = 8
MOST_METRICS = 40
MOST_RELATED = 12
_LOG_LINES = 24
_DAY_SECONDS = 86_400

# An element for each attempt, told apart by shape as well as colour.
_TICKS = {each.value: "<b></b>" if each in HITS else "<u></u>" for each in Outcome} | {"pass": "<i></i>"}
_DETAILS = select(*attempts.c["message", "log", "evidence", "seconds"]).where(attempts.c.id == bindparam("id"))


class FailureDetails(Record):
    """A signature, or a reason for not running, with its latest attempt."""

    seen: SignatureCount
    toolchains: list[str]
    message: str
    log: str
    evidence: dict[str, Any]
    findings: tuple[Finding, ...]
    commands: list[str]


class MetricRow(Record):
    name: str
    latest: float
    low: float
    high: float
    previous: float | None
    sparkline: str


def case_context(series: Series, catalog: Catalog, commands: SuggestedCommands) -> dict[str, Any]:
    mainline = [each for each in series.samples if not each.job.is_step]
    samples = mainline or series.samples
    latest = series.newest.latest if mainline else samples[-1]
    change = series.last_change if mainline else None
    known = known_failures(series.case, latest.job.toolchain, series.key.test)
    charts = {
        "Across toolchains": _chart_across_toolchains(series, change),
        "Over time, run by run": _chart_over_time(series, change),
    }
    return {
        "key": series.key,
        "case": series.case,
        "verdict": series.verdict if mainline else None,
        "static": series.case.is_static,
        "latest": latest,
        "counts": CellSummary.of(series.flaky_cell or series.newest) if mainline else None,
        "on_one_toolchain": not latest.job.column.is_none
        and (not mainline or series.flaky_cell in (None, series.newest)),
        "xfail": known[0] if known else None,
        "change": change and ChangeSummary.of(series, change),
        "bisects": commands.bisects(series, change) if change else [],
        "rerun": commands.rerun(series),
        "charts": {title: chart for title, chart in charts.items() if chart},
        "samples": Markup("".join(_sample_row(each, series) for each in samples[: -MOST_SAMPLES - 1 : -1])),
        "unlisted": len(series.samples) - len(samples[-MOST_SAMPLES:]),
        "metrics": _metrics(samples[-MOST_SAMPLES:]),
        "failures": _failures(samples, catalog, commands),
        "waived": _waived(latest, catalog) if series.case.is_static else [],
        **_devices(latest, catalog),
    }


def day(moment: float) -> str:
    return _date(moment // _DAY_SECONDS)


@lru_cache(maxsize=4096)
def _date(days: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(days * _DAY_SECONDS))


@lru_cache(maxsize=4096)
def interval_text(rate: Rate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}" if rate.hits else f"up to {percent(rate.high)}"


def _chart_across_toolchains(series: Series, change: Change | None) -> RateChart | None:
    cells = [cell for cell in series.cells if cell.latest.runs and not cell.column.is_none][-MOST_SAMPLES:]
    at = next((at for at, cell in enumerate(cells) if change and cell is change.after), None)
    return rate_chart([(cell.column.label, cell.latest.rate) for cell in cells], at) if cells[1:] else None


def _chart_over_time(series: Series, change: Change | None) -> RateChart | None:
    runs = [run for cell in series.cells for sample in cell.samples for run in sample.by_run if run.runs]
    runs = sorted(runs, key=lambda run: run.first)[-MOST_SAMPLES:]
    if len({run.job.run.id for run in runs}) < 2:
        return None
    # A change between toolchains has a place in time only if they were run in their order.
    ranks, at = [run.job.column.rank for run in runs], None
    if change and (change.before.column is change.after.column or ranks == sorted(ranks)):
        first = change.after.samples[0].by_run[0].job
        at = next((at for at, run in enumerate(runs) if run.job is first), None)
    label = _time_of_day if day(runs[0].first) == day(runs[-1].first) else day
    return rate_chart([(label(run.first), run.rate) for run in runs], at)


def _time_of_day(moment: float) -> str:
    return time.strftime("%H:%M", time.gmtime(moment))


def _sample_row(sample: Sample, series: Series) -> str:
    """Builds the row's HTML directly, which is several times faster than a template. Users' text is escaped."""
    job = sample.job
    source = f"{len(sample.jobs)} runs, pooled" if sample.jobs[1:] else f"{_escaped(job.run.kind)} {job.run.id}"
    if job.simulator_model:
        source += f", model {job.simulator_model}"
    if job.run.project_commit:
        source += f" at {_escaped(short_name(job.run.project_commit))}{'+' if job.run.dirty else ''}"
    count = f"{sample.hits}/{sample.runs}" if sample.runs else ""
    notes = [_escaped(interval_text(sample.rate))] if sample.runs and not series.deterministic else []
    notes += [f"{number} {outcome}" for outcome, number in sample.outcomes.items() if outcome not in COUNTED]
    ticks = "".join(map(_TICKS.__getitem__, sample.sequence))
    return (
        f"<tr><th>{_escaped(job.side if job.is_step else job.column.label)}<td class=muted>{source}"
        f'<td class="muted nowrap">{day(sample.last)}<td{" class=hits" if sample.hits else ""}>{count}'
        f"<td>{', '.join(notes)}<td class=whole><span class=ticks aria-hidden=true>{ticks}</span>"
        f'<td class="muted ids">{", ".join(map(str, sample.hit_ids[-3:]))}\n'
    )


@lru_cache(maxsize=4096)
def _escaped(text: str) -> str:
    return str(escape(printable(text)))


def _devices(sample: Sample, catalog: Catalog) -> dict[str, Any]:
    counts: dict[str, tuple[int, int]] = {}
    for device_id, (hits, runs) in sample.by_device.items():
        if not runs:
            continue
        name = f"{catalog.devices[device_id].host} {catalog.devices[device_id].id}".strip()
        earlier = counts.get(name, (0, 0))
        counts[name] = earlier[0] + hits, earlier[1] + runs
    rates = {name: rate_of(*count, fixed=False) for name, count in sorted(counts.items())}
    has_gpu = any(catalog.devices[device_id].id for device_id in sample.by_device)
    return {"devices": rates if has_gpu or len(rates) > 1 else {}, "odd_device": odd_device(counts)}


def _metrics(samples: list[Sample]) -> list[MetricRow]:
    measured = [sample.metrics for sample in samples if sample.metrics]
    rows = []
    for name, spread in list(measured[-1].items())[:MOST_METRICS] if measured else []:
        means = [each[name].total / each[name].count for each in measured if name in each]
        previous = means[-2] if means[1:] else None
        rows.append(MetricRow(name, means[-1], spread.low, spread.high, previous, sparkline(means)))
    return sorted(rows, key=lambda row: row.previous in (None, row.latest))


def _failures(samples: list[Sample], catalog: Catalog, commands: SuggestedCommands) -> list[FailureDetails]:
    merged: dict[str, tuple[SignatureCount, dict[str, None]]] = {}
    for sample in reversed(samples):
        for name, seen in sample.signature_counts.items():
            whole, toolchains = merged.setdefault(name, (msgspec.structs.replace(seen, count=0), {}))
            whole.count += seen.count
            whole.first, whole.last = min(whole.first, seen.first), max(whole.last, seen.last)
            if not sample.job.column.is_none:
                toolchains[sample.job.column.label] = None
    failures = []
    for seen, toolchains in list(merged.values())[:MOST_SIGNATURES]:
        message, log, evidence, seconds = catalog.connection.execute(_DETAILS, {"id": seen.attempt}).one()
        evidence = evidence or {}
        verbs = ["show", "replay"] if seconds and seen.outcome in HITS else ["show"]
        texts = excerpt(_rest_of_message(message, evidence), _LOG_LINES), excerpt(log or "", _LOG_LINES)
        texts = ("", texts[1]) if texts[0] in texts[1] else texts
        lines = [commands.on_attempt(verb, seen.attempt) for verb in verbs]
        failures.append(
            FailureDetails(seen, list(toolchains)[::-1], *texts, evidence, static_evidence(evidence).findings, lines)
        )
    return failures


def _rest_of_message(message: str, evidence: dict[str, Any]) -> str:
    """The lines of the message that the page does not already show from the evidence."""
    if (static := static_evidence(evidence)).findings:
        return "\n".join(f"unknown: {reason}" for reason in static.unknown)
    told = sum(1 + len(mismatch["elements"]) for mismatch in evidence.get("mismatches", []))
    return "\n".join(message.split("\n")[told:])


def _waived(latest: Sample, catalog: Catalog) -> Sequence[Finding]:
    """A static check that passes may still have findings, which a waiver excuses."""
    if latest.signature_counts:
        return []
    evidence = catalog.connection.execute(_DETAILS, {"id": latest.latest_attempt}).one().evidence
    return static_evidence(evidence or {}).findings
