"""The report of `gate` and `compare`: the decision first, then the evidence for it."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from regress.errors import ExitCode
from regress.flaky.intervals import describe, percent
from regress.gate.follow_up import conditions_of_regressions, terms_to_settle
from regress.gate.summary import Kind, MetricChange, Row, SideSummary, Summary, Terms, points
from regress.model import COUNTED, NO_TOOLCHAIN, StaticCheck
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.gate_data import gate_data
from regress.reports.rates import SIMULATOR_NOTE, machine_fault_note, toolchain_line
from regress.reports.text import counted, excerpt

# A pull request's comment holds 65,536 characters. The JSON has everything.
_TABLE_ROWS = 60
_UNCHANGED_ROWS = 12
_DETAILED_ROWS = 10
_DIFFS = 2
_DIFF_LINES = 60
_FINDINGS = 3
_LOG_LINES = 16

_TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "inconclusive": "warning"}
_METRIC_WORDS = {
    "worse": Text("worse", "bad"),
    "cost_of_correctness": Text("the cost of correctness: the baseline was wrong"),
    "better": Text("better", "good"),
    "within_threshold": Text("no worse than allowed"),
    "undecided": Text("undecided", "warning"),
    "not_gated": Text("not gated", "quiet"),
}


def gate_report(summary: Summary, command_to_settle: Callable[[Row, Terms], str | None]) -> Report:
    """`command_to_settle` spells the command that runs a suspect again, on finer terms."""
    commands = [
        command_to_settle(row, terms_to_settle(row)) if row.suspect and row.jobs else None for row in summary.rows
    ]
    blocks = [_headline(summary), *_body(summary, commands)]
    return Report(gate_data(summary, commands), blocks, summary.exit_code, [_check(row) for row in summary.rows])


def _body(summary: Summary, commands: list[str | None]) -> Iterator[Block]:
    rows = summary.rows
    if not rows:
        yield Text("No case was selected, so nothing ran.", "warning")
        return
    if len({row.case for row in rows}) == 1 and any(row.test for row in rows):
        yield Text(f"The tests of {rows[0].case}: {_tally(rows)}")
        rows = [replace(row, case=row.test, test="") if row.test else row for row in rows]
    else:
        yield Text(_tally(rows))
    yield from (Text(f"Warning: {warning}.", "warning") for warning in summary.warnings)
    if summary.machine_faults:
        yield Text(machine_fault_note(summary.machine_faults), "warning")
    yield from _suspects(rows, commands)
    yield _table(rows)
    yield from (*_details(rows), *_skips(rows), *_conditions(summary.rows), *_metrics(rows))
    yield from (Heading("What this shows"), Bullets(list(_scope(summary))))


def _headline(summary: Summary) -> Heading:
    tones: dict[str, Tone] = {"accept": "good", "reject": "bad", "inconclusive": "warning"}
    text = f"{summary.decision.capitalize()}: {summary.candidate} against the baseline {summary.baseline}"
    return Heading(text, tones[summary.decision])


def _label(row: Row) -> str:
    ruling = row.ruling
    if ruling.exit_code is None:
        return "skipped"
    if row.suspect:
        return "suspect"
    if row.identical_code and not row.candidate.outcomes:
        return "identical code, not run"
    if ruling.kind in (Kind.UNDECIDED, Kind.UNCHANGED):
        return ruling.change
    if ruling.change == "unchanged":
        return "known failure"
    return f"{ruling.change} ({'still hits' if ruling.kind is Kind.KNOWN else ruling.kind.label})"


def _tally(rows: list[Row]) -> str:
    return "; ".join(f"{count:,} {label}" for label, count in Counter(map(_label, rows)).items())


def _rate(row: Row, side: SideSummary) -> str:
    rate = side.rate
    uncounted = ", ".join(f"{n} {outcome}" for outcome, n in side.outcomes.items() if outcome not in COUNTED)
    if not rate.runs:
        return uncounted or ("no steady output" if side.outcomes else "not run")
    text = f"{rate.hits}/{rate.runs} (deterministic)" if row.deterministic else describe(rate)
    if side.attempts != rate.runs:
        text += f", in {counted(side.attempts, 'attempt')}"
    return f"{text}; also {uncounted}" if uncounted else text


def _suspects(rows: list[Row], commands: list[str | None]) -> Iterator[Block]:
    for row, command in zip(rows[:_DETAILED_ROWS], commands, strict=False):
        if row.suspect:
            rate = row.candidate.rate
            seen = f"Accepted, but only the candidate hit ({rate.hits}/{rate.runs}), so a smaller rise is possible."
            yield Heading(f"Suspect: {row.name}", "warning")
            yield Text(f"{seen} To settle it:" if command else seen)
            if command:
                yield Code(command, "sh")


def _table(rows: list[Row]) -> Table:
    plain = sum(row.ruling.kind is Kind.UNCHANGED and not row.suspect for row in rows)  # They come last.
    listed = rows[: min(_TABLE_ROWS, len(rows) - (plain if plain > _UNCHANGED_ROWS else 0))]
    cells: list[tuple[str | Text, ...]] = [
        (row.name, Text(_label(row), _tone(row)), _rate(row, row.baseline), _rate(row, row.candidate)) for row in listed
    ]
    rest = Counter(map(_label, rows[len(listed) :]))
    cells += [(f"{count:,} more" if listed else f"{count:,} cases", label, "", "") for label, count in rest.items()]
    return Table(("Case", "Change", "Baseline hits (95% interval)", "Candidate hits"), cells)


def _tone(row: Row) -> Tone:
    if row.ruling.exit_code is None:
        return "quiet"
    return "warning" if row.suspect else _TONES.get(row.ruling.change, "plain")


def _explanation(row: Row) -> list[str]:
    reason = row.ruling.reason
    lines = [f"{reason[0].upper()}{reason[1:].rstrip('.')}."]
    if row.runs_needed:
        given = "At these rates" if row.candidate.attempts else "If it is clean,"
        lines[0] += f" {given} it needs about {counted(row.runs_needed, 'more run')} a side."
    lines += [f"Note: {note}." for note in row.notes]
    lines += [f"On the baseline, {warning}." for warning in row.baseline.warnings]
    return lines + [f"On the candidate, {warning}." for warning in row.candidate.warnings]


def _details(rows: list[Row]) -> Iterator[Block]:
    """Cases of which the same would be said share a section."""
    with_diff = {row.isa_diff: row for row in reversed(rows) if row.isa_diff}
    diffed = [row.name for row in rows if with_diff.get(row.isa_diff) is row][:_DIFFS]
    sections: dict[object, list[Row]] = {}
    for row in rows:
        lines = tuple(_explanation(row))
        plain = row.ruling.change == "unchanged" or row.ruling.exit_code is None
        if not plain or len(lines) > 1 or row.name in diffed:
            alike = (lines, next(iter(row.candidate.signatures), ""))
            sections.setdefault(row.name if row.new_findings else alike, []).append(row)
    for first, *others in list(sections.values())[:_DETAILED_ROWS]:
        yield Heading(first.name + (f" and {len(others):,} more" if others else ""), _tone(first))
        yield from _evidence(first)
        if first.name in diffed:
            yield Text("The machine code, without addresses:", "quiet")
            yield Code(_head(first.isa_diff), "diff")
    if len(sections) > _DETAILED_ROWS:
        yield Text(f"The details of {len(sections) - _DETAILED_ROWS:,} more are in --json.", "quiet")


def _evidence(row: Row) -> Iterator[Block]:
    yield from map(Text, _explanation(row))
    for finding in row.new_findings[:_FINDINGS]:
        yield from _finding(finding)
    if len(row.new_findings) > _FINDINGS:
        yield Text(f"{len(row.new_findings) - _FINDINGS:,} more are in --json.", "quiet")
    if row.fixed_findings:
        yield Bullets([f"Gone: {each['rule']}: {each['summary']}" for each in row.fixed_findings[:_FINDINGS]])
    if row.ruling.change == "regressed" and row.example and not row.new_findings:
        if row.example.attempt:
            yield Text(f"For example (regress show {row.example.attempt}):", "quiet")
        if row.example.message.strip():
            yield Code(excerpt(row.example.message, _LOG_LINES))


def _skips(rows: list[Row]) -> Iterator[Block]:
    if reasons := Counter(row.ruling.reason for row in rows if row.ruling.exit_code is None):
        yield Heading("Not run, so nothing is known")
        yield Bullets([f"{counted(count, 'case')}: {why}" for why, count in reasons.most_common(_DETAILED_ROWS)])


def _head(diff: str) -> str:
    lines = diff.splitlines()
    more = [f"[... {counted(len(lines) - _DIFF_LINES, 'more line')} in --json and on the dashboard]"]
    return diff if len(lines) <= _DIFF_LINES else "\n".join(lines[:_DIFF_LINES] + more)


def _finding_line(finding: dict[str, Any]) -> str:
    address = finding.get("address")
    place = "" if address is None else f" at {address:#x}"
    place += f" ({Path(finding['source']).name})" if finding.get("source") else ""
    return f"{finding['rule']}, {finding['certainty']}{place}: {finding['message']}"


def _finding(finding: dict[str, Any]) -> Iterator[Block]:
    yield Text(_finding_line(finding), "bad")
    if finding.get("context"):
        yield Code(finding["context"])
    if finding.get("cure"):
        yield Text(f"Cure: {finding['cure']}")


def _conditions(rows: list[Row]) -> Iterator[Block]:
    for table, explanations in conditions_of_regressions(rows).items():
        yield Heading(f"When {table} regresses")
        for explanation in explanations:
            yield Text(f"{explanation.signature} ({counted(explanation.cases, 'case')}):")
            yield Bullets(list(explanation.conditions) or ["no short condition on params separates them"])


def _metrics(rows: list[Row]) -> Iterator[Block]:
    order = list(_METRIC_WORDS)
    changes = sorted(
        ((row, metric) for row in rows for metric in row.metrics),
        key=lambda each: order.index(each[1].status),
    )
    if not changes:
        return
    cells: list[tuple[str | Text, ...]] = [
        (
            row.name,
            each.name,
            "not finite" if each.baseline is None else f"{each.baseline:.5g}",
            "not finite" if each.candidate is None else f"{each.candidate:.5g}",
            _ratio(each),
            _METRIC_WORDS[each.status],
        )
        for row, each in changes[:_TABLE_ROWS]
    ]
    yield Heading("Metrics")
    yield Table(("Case", "Metric", "Baseline", "Candidate", "Ratio (95% interval)", "Change"), cells)
    if len(changes) > _TABLE_ROWS:
        yield Text(f"{len(changes) - _TABLE_ROWS:,} more are in --json.", "quiet")


def _ratio(metric: MetricChange) -> str:
    if metric.ratio is None:
        return "from zero"
    low, high = metric.interval or (None, None)
    return f"{metric.ratio:.3f}" + ("" if low == high else f" ({low:.3f} to {high:.3f})")


def _scope(summary: Summary) -> Iterator[str]:
    rows, rise = summary.rows, points(summary.terms.tolerance)
    if excluded := sum(row.excluded_rise is not None for row in rows):
        where = f" in {excluded:,} of {counted(len(rows), 'case')}" if len(rows) > 1 else ""
        yield f"A rise in the hit rate of {rise} or more is excluded{where}, at 95%. A smaller rise is not."
        yield "That test is one-sided and on the difference; each side's own interval is two-sided, and wider."
    elif any(row.ruling.kind is Kind.UNDECIDED and row.candidate.attempts and not row.deterministic for row in rows):
        yield f"A rise in the hit rate of {rise} had to be excluded, and was not."
    if once := sum(row.deterministic and row.candidate.attempts > 0 for row in rows):
        yield f"Deterministic, so run once a side, and twice where they differed: {counted(once, 'case')}."
    if identical := sum(row.identical_code and not row.candidate.outcomes for row in rows):
        yield f"Identical code, so not run: {counted(identical, 'case')}. No worse, but not known to pass."
    if any(row.ruling.change == "regressed" and not row.deterministic and row.candidate.attempts for row in rows):
        yield "The chance of any false alarm, over all the cases together, is at most 5%."
    if any(metric.status != "not_gated" for row in rows for metric in row.metrics):
        threshold = percent(summary.terms.metric_threshold)
        static = any(
            row.metrics and row.jobs and isinstance(row.jobs[1].request.case.body, StaticCheck) for row in rows
        )
        registers = ", and a register count by a few" if static else ""
        yield f"A metric may get worse by {threshold}, or by what its suite says{registers}."
    if any(side.attempts != side.rate.runs for row in rows for side in (row.baseline, row.candidate)):
        yield "Trials inside one attempt may not be independent, so whole attempts were compared."
    if any(row.jobs and row.jobs[1].simulated and row.candidate.attempts for row in rows):
        yield SIMULATOR_NOTE
    yield from _provenance(summary)


def _provenance(summary: Summary) -> Iterator[str]:
    if summary.run is None:
        yield "The counts are taken to come from numbers of runs that were fixed beforehand."
        return
    toolchains = [job.request.toolchain for job in summary.rows[0].jobs or ()]
    yield from dict.fromkeys(toolchain_line(each) for each in toolchains if each != NO_TOOLCHAIN)
    open_rows = [row for row in summary.rows if row.runs_needed]
    if summary.stopped:
        yield f"Cut short: {summary.stopped}. The same command with --resume {summary.run} goes on."
    elif open_rows:
        limit = summary.terms.max_runs + 2 * max(row.runs_needed or 0 for row in open_rows)
        yield f"The same command with --resume {summary.run} --max-runs {limit} goes on."
    yield f"Run {summary.run}, seed {summary.seed}."


def _check(row: Row) -> Check:
    lines = [f"{_label(row)}: {row.ruling.reason}", *_explanation(row)[1:]]
    lines += [f"baseline: {_rate(row, row.baseline)}", f"candidate: {_rate(row, row.candidate)}"]
    message = "\n".join([*lines, row.example.message if row.example else ""]).strip()
    group = row.jobs[1].request.case.suite if row.jobs else "compare"
    seconds = row.baseline.seconds + row.candidate.seconds
    if row.ruling.exit_code:
        return Check(
            group,
            row.name,
            "failed" if row.ruling.exit_code is ExitCode.FINDING else "error",
            message,
            seconds,
        )
    passed = row.candidate.verdict == "pass"  # A known failure, or a case that never ran, is no pass.
    return Check(group, row.name, "passed" if passed else "skipped", message, seconds)
