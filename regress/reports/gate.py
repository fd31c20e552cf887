"""The report of `gate` and `compare`: the decision, the evidence for it, and the next command."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from regress.errors import ExitCode
from regress.flaky.intervals import ALPHA, describe, percent
from regress.gate.summary import GateSummary, Kind, MetricChange, Row, SideSummary, points
from regress.isa.diff import excerpt as diff_excerpt
from regress.model import COUNTED, NO_TOOLCHAIN, Toolchain
from regress.reports.check import finding_blocks
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.rates import NOTHING_SELECTED, SIMULATOR_NOTE, condition_blocks, machine_fault_note, toolchain_line
from regress.reports.text import counted, excerpt

# The report must fit a pull request's comment, which holds 65,536 characters. The JSON has everything.
_TABLE_ROWS = 60
_UNCHANGED_ROWS = 12
_DETAILED_ROWS = 10
_FINDINGS = 3
_DIFF_LINES = 8
_LOG_LINES = 16

_DECISION_TONES: dict[str, Tone] = {"accept": "good", "reject": "bad", "inconclusive": "warning"}
_CHANGE_TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "inconclusive": "warning"}
_FIX_TITLES: dict[str, tuple[str, Tone]] = {
    "fixed": ("Fixed", "good"),
    "not_fixed": ("Not fixed", "bad"),
    "not_shown": ("Not shown to be fixed", "warning"),
}
_METRIC_VERDICTS = {
    "worse": Text("worse", "bad"),
    "cost_of_correctness": Text("the cost of correctness"),
    "better": Text("better", "good"),
    "within_threshold": Text("within its threshold"),
    "undecided": Text("undecided", "warning"),
    "not_gated": Text("not gated", "quiet"),
}


def gate_report(summary: GateSummary, toolchains: Sequence[Toolchain] = ()) -> Report:
    title = f"{summary.decision.capitalize()}: {summary.candidate} against the baseline {summary.baseline}"
    heading = Heading(title, _DECISION_TONES[summary.decision])
    if summary.fix:
        outcome, tone = _FIX_TITLES[summary.fix]
        heading = Heading(f"{outcome}: {summary.candidate} against the baseline {summary.baseline}", tone)
    blocks = [heading, *_body(summary, toolchains)]
    return Report(summary.as_json(), blocks, summary.exit_code, [_check(row) for row in summary.results])


def _body(summary: GateSummary, toolchains: Sequence[Toolchain]) -> Iterator[Block]:
    rows = summary.results
    if not rows:
        yield Text(NOTHING_SELECTED, "warning")
        return
    tally = "; ".join(f"{count:,} {label}" for label, count in Counter(map(_label, rows)).items())
    if len({row.case for row in rows}) == 1 and any(row.test for row in rows):
        yield Text(f"The tests of {rows[0].case}: {tally}")
        rows = [replace(row, case=row.test, test="") if row.test else row for row in rows]
    elif len(rows) > 1:
        yield Text(tally)
    yield from (Text(f"Warning: {warning}.", "warning") for warning in summary.warnings)
    if summary.machine_faults:
        yield Text(machine_fault_note(summary.machine_faults), "warning")
    if summary.fix == "not_shown" and not any(row.baseline.hits for row in rows):
        yield Text("The baseline never hit, so there was nothing to fix. `regress amplify` can raise a low rate.")
    yield from (*_suspects(rows), _table(rows), *_details(rows), *_skips(rows), *_metrics(rows))
    for conditions in summary.conditions:
        yield from condition_blocks(f"When {conditions.table} regresses", conditions.explanations)
    described = dict.fromkeys(toolchain_line(each) for each in toolchains if each != NO_TOOLCHAIN)
    stored = [f"Run {summary.run}, seed {summary.seed}."] if summary.run else []
    yield Bullets([*_limits(summary), *described, *stored])
    yield from _next_step(summary)


def _label(row: Row) -> str:
    if row.skipped:
        return "skipped"
    if row.suspect:
        return "suspect"
    if row.identical_code and not row.candidate.outcomes:
        return "identical code, not run"
    if row.kind in (Kind.UNDECIDED, Kind.UNCHANGED):
        return row.change
    if row.change == "unchanged":
        return "known failure"
    return f"{row.change} ({'still hits' if row.kind is Kind.KNOWN else row.kind.label})"


def _tone(row: Row) -> Tone:
    if row.skipped:
        return "quiet"
    return "warning" if row.suspect else _CHANGE_TONES.get(row.change, "plain")


def _side_texts(row: Row) -> tuple[str, str]:
    """What each side showed: the metric, if that is what changed, and otherwise its hits."""
    if row.kind is Kind.METRIC:
        status = "worse" if row.change == "regressed" else "better"
        if metric := next((each for each in row.metrics if each.status == status), None):
            return f"{metric.name} {_number(metric.baseline)}", f"{metric.name} {_number(metric.candidate)}"
    return _hits_text(row, row.baseline), _hits_text(row, row.candidate)


def _hits_text(row: Row, side: SideSummary) -> str:
    uncounted = ", ".join(f"{count} {outcome}" for outcome, count in side.outcomes.items() if outcome not in COUNTED)
    if not side.runs:
        return uncounted or ("no steady output" if side.outcomes else "not run")
    if row.deterministic and side.hits in (0, side.runs):
        text = str(side.verdict)
    else:  # A clean side gets no interval of its own, as the report states the gate's bound on the rise.
        text = describe(side.rate) if side.hits else f"0/{side.runs}"
    if side.attempts != side.runs:
        text += f", in {counted(side.attempts, 'attempt')}"
    return f"{text}; also {uncounted}" if uncounted else text


def _suspects(rows: list[Row]) -> Iterator[Block]:
    for row in rows[:_DETAILED_ROWS]:
        if row.suspect:
            hits = f"{row.candidate.hits}/{row.candidate.runs}"
            yield Heading(f"Suspect: {row.name}", "warning")
            yield Text(f"Accepted, but only the candidate hit ({hits}), so a smaller rise is possible.")
            if row.settle_command:
                yield from (Text("To find out:"), Code(row.settle_command, "sh"))


def _table(rows: list[Row]) -> Table:
    unremarkable = [row for row in rows if row.kind is Kind.UNCHANGED and not (row.suspect or row.notes)]
    folded = {row.name for row in unremarkable} if len(unremarkable) > _UNCHANGED_ROWS else set()
    folded.update(row.name for row in [row for row in rows if row.name not in folded][_TABLE_ROWS:])
    cells: list[tuple[str | Text, ...]] = [
        (row.name, Text(_label(row), _tone(row)), *_side_texts(row)) for row in rows if row.name not in folded
    ]
    noun = "more" if cells else "cases"
    for label, count in Counter(_label(row) for row in rows if row.name in folded).items():
        cells.append((f"{count:,} {noun}", label, "", ""))
    return Table(("Case", "Change", "Baseline", "Candidate"), cells)


def _explanation(row: Row) -> list[str]:
    lines = [f"{row.reason[0].upper()}{row.reason[1:].rstrip('.')}."]
    if row.runs_needed:
        condition = "At these rates" if row.candidate.attempts else "If it is clean,"
        lines[0] += f" {condition} it needs about {counted(row.runs_needed, 'more run')} on each side."
    lines += [f"Note: {note}." for note in row.notes]
    lines += [f"On the baseline, {warning}." for warning in row.baseline.warnings]
    return lines + [f"On the candidate, {warning}." for warning in row.candidate.warnings]


def _details(rows: list[Row]) -> Iterator[Block]:
    """Rows that changed in the same way share a section, and only one ISA diff is shown."""
    diffed = next((row for row in rows if row.isa_diff and (row.change != "unchanged" or row.suspect)), None)
    sections: dict[object, list[Row]] = {}
    for row in rows:
        lines = tuple(_explanation(row))
        if (row.change != "unchanged" and not row.skipped) or len(lines) > 1 or row is diffed:
            fault = tuple(finding.rule for finding in row.new_findings) or tuple(row.candidate.signatures)[:1]
            sections.setdefault((lines, fault), []).append(row)
    for first, *others in list(sections.values())[:_DETAILED_ROWS]:
        if len(rows) > 1:
            yield Heading(first.name + (f" and {len(others):,} more" if others else ""), _tone(first))
        yield from _evidence(first)
        if first is diffed:
            diff = diff_excerpt(first.isa_diff, _DIFF_LINES)
            rest = f" ({diff.omitted:,} more changed lines are in --json and on the dashboard)" if diff.omitted else ""
            yield from (Text(f"The machine code{rest}:", "quiet"), Code(diff.text, "diff"))
    if len(sections) > _DETAILED_ROWS:
        yield Text(f"The details of {len(sections) - _DETAILED_ROWS:,} more are in --json.", "quiet")


def _evidence(row: Row) -> Iterator[Block]:
    yield from map(Text, _explanation(row))
    for finding in row.new_findings[:_FINDINGS]:
        yield from finding_blocks(finding)
    if len(row.new_findings) > _FINDINGS:
        yield Text(f"{len(row.new_findings) - _FINDINGS:,} more are in --json.", "quiet")
    if row.fixed_findings:
        yield Bullets([f"Gone: {each.rule}: {each.summary}" for each in row.fixed_findings[:_FINDINGS]])
    if row.change == "regressed" and row.example and not row.new_findings:
        if row.example.attempt:
            yield Text(f"For example (regress show {row.example.attempt}):", "quiet")
        if row.example.message.strip():
            yield Code(excerpt(row.example.message, _LOG_LINES))


def _skips(rows: list[Row]) -> Iterator[Block]:
    if reasons := Counter(row.reason for row in rows if row.skipped):
        yield Heading("Not run, so nothing is known")
        yield Bullets([f"{counted(count, 'case')}: {why}" for why, count in reasons.most_common(_DETAILED_ROWS)])


def _metrics(rows: list[Row]) -> Iterator[Block]:
    """The measures of a static check are many, and most decide nothing. Those are left to the JSON."""
    verdicts = list(_METRIC_VERDICTS)
    changes = [(row, each) for row in rows for each in row.metrics if each.status != "not_gated" or not row.static]
    changes.sort(key=lambda change: verdicts.index(change[1].status))
    cells: list[tuple[str | Text, ...]] = [
        (row.name, each.name, _metric_change(each), _METRIC_VERDICTS[each.status]) for row, each in changes
    ]
    if cells:
        yield Table(("Case", "Metric", "Baseline to candidate", "Verdict"), cells[:_TABLE_ROWS])
    if len(cells) > _TABLE_ROWS:
        yield Text(f"{len(cells) - _TABLE_ROWS:,} more are in --json.", "quiet")


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.5g}"


def _metric_change(metric: MetricChange) -> str:
    values = f"{_number(metric.baseline)} to {_number(metric.candidate)}"
    if metric.ratio is None or abs(metric.ratio) > 10:
        return values
    low, high = metric.interval or (metric.ratio, metric.ratio)
    interval = "" if low == high else f" ({low - 1:+.1%} to {high - 1:+.1%})"
    return f"{values}, {metric.ratio - 1:+.1%}{interval}"


def _limits(summary: GateSummary) -> Iterator[str]:
    """What the decision does and does not show."""
    rows = summary.results
    small_rises = (row.excluded_rise for row in rows if row.kind in (Kind.FLAKIER, Kind.NEWLY_FAILING))
    if rise := next(filter(None, small_rises), None):
        yield f"The rise is smaller than {points(rise)}, but any rise that is shown rejects."
    else:  # An xfail entry may give its test another tolerance.
        for rise, excluded in Counter(row.excluded_rise for row in rows if row.excluded_rise).items():
            where = f" in {excluded:,} of {counted(len(rows), 'case')}" if excluded < len(rows) else ""
            yield f"A rise in the hit rate of {points(rise)} or more is excluded{where}. A smaller rise is not."
    if identical := sum(row.identical_code and not row.candidate.outcomes for row in rows):
        yield f"Identical code, so not run: {counted(identical, 'case')}. No worse, but not known to pass."
    if any(row.change == "regressed" and not row.deterministic and row.candidate.attempts for row in rows):
        yield f"The chance of any false alarm in this report is at most {percent(ALPHA)}."
    if any(side.attempts != side.runs for row in rows for side in (row.baseline, row.candidate)):
        yield "Trials inside one attempt can fail together, so whole attempts were compared."
    if any(row.candidate.simulated and row.candidate.attempts for row in rows):
        yield SIMULATOR_NOTE
    if summary.run is None:
        yield "This assumes independent runs, whose number was fixed beforehand."


def _next_step(summary: GateSummary) -> Iterator[Block]:
    resume = f"To go on, repeat the command with --resume {summary.run}"
    if summary.stopped:
        yield Text(f"Cut short: {summary.stopped}. {resume}", "warning")
    elif summary.run and (needed := max(row.runs_needed or 0 for row in summary.results)):
        yield Text(f"{resume} --max-runs {summary.max_runs + 2 * needed}")
    if summary.bisect_command:
        yield from (Text("To find the cause:"), Code(summary.bisect_command, "sh"))


def _check(row: Row) -> Check:
    baseline, candidate = _side_texts(row)
    lines = [f"{_label(row)}: {row.reason}", *_explanation(row)[1:], f"baseline: {baseline}", f"candidate: {candidate}"]
    message = "\n".join([*lines, row.example.message if row.example else ""]).strip()
    group, seconds = row.suite or "compare", row.baseline.seconds + row.candidate.seconds
    if row.exit_code is not ExitCode.OK and not row.skipped:
        return Check(group, row.name, "failed" if row.change == "regressed" else "error", message, seconds)
    # A known failure is no pass, and neither is a case that never ran.
    return Check(group, row.name, "passed" if row.candidate.verdict == "pass" else "skipped", message, seconds)
