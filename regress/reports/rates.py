"""The report of `run` and `repeat`, and the parts that other reports share with it."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

from regress.engine.policy import StopReason
from regress.errors import ExitCode
from regress.flaky.conditions import Explanation
from regress.flaky.intervals import describe, percent
from regress.model import COUNTED, HITS, NO_TOOLCHAIN, Job, Outcome, Toolchain, Verdict
from regress.rates.stopping import StoppingRule
from regress.rates.summary import Example, Row, RunSummary
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.nightly import (
    alert_blocks,
    entries_to_paste,
    entry_text,
    new_flakes,
    order_advice,
    quarantine_notes,
)
from regress.reports.text import counted, excerpt, one_line

SIMULATOR_NOTE = "Simulated rates describe the simulator's scheduler, not silicon."
NOTHING_SELECTED = "No case was selected, so nothing ran. -k selects cases; for a test inside a command, use --test."
STOP_MESSAGES = {
    StopReason.BUDGET: "The budget ran out. To go on, repeat the command with --resume.",
    StopReason.INTERRUPTED: "Interrupted. What finished is stored. To go on, repeat the command with --resume.",
    StopReason.NO_DEVICE: "No device is left to run on. To go on, repeat the command with --resume.",
}
_TABLE_ROWS = 60  # In a longer table, the passes are counted and not listed.
_DETAILED_ROWS = 10
_DETAILED_KNOWN_ROWS = 1
_EXAMPLES = 3
_LOG_LINES, _KNOWN_LOG_LINES = 15, 6


def run_report(summary: RunSummary) -> Report:
    data = {"run": summary.run, "seed": summary.seed, "results": [row_data(row) for row in summary.rows]}
    data |= {"readers": summary.readers, "conditions": summary.conditions, **summary.origin.as_json()}
    if not summary.rows:
        return Report(data, [Text(NOTHING_SELECTED, "warning")], summary.exit_code)
    blocks: list[Block]
    if summary.only_new:
        data = {"new": summary.alerts, "stopped": list(summary.stopped)} | data
        rows = [row for row in summary.rows if row.exit_code is not ExitCode.OK]
        blocks = [*alert_blocks(summary.alerts, summary.stopped, summary.origin.ci_url), *_known(summary.rows)]
        blocks += [Text(f"{row.name}: {warning}", "warning") for row in rows for warning in row.warnings]
        blocks += [*quarantine_notes(summary.rows), *_details(rows)]
    else:
        blocks = [_table(summary), *_notes(summary), *_details(summary.rows)]
    has_several_sides = len({row.job.side for row in summary.rows}) > 1
    for each in [] if summary.only_new else summary.conditions:
        title = f"When {each.table} fails" + (f" on {each.toolchain}" if has_several_sides else "")
        blocks += condition_blocks(title, each.explanations)
    blocks += [*order_advice(summary.rows), *entries_to_paste(new_flakes(summary))]
    return Report(data, [*blocks, *_closing(summary)], summary.exit_code, [_check(row) for row in summary.rows])


def row_data(row: Row) -> dict[str, Any]:
    request = row.job.request
    return {
        "case": request.case.id,
        **({"test": row.test} if row.test else {}),
        "toolchain": request.toolchain.name,
        "runner": request.runner,
        "simulated": row.job.simulated,
        "runs": row.rate.runs,
        "hits": row.rate.hits,
        "attempts": row.attempts,
        "interval": [row.rate.low, row.rate.high],
        "interval_method": row.rate.method,
        "verdict": row.verdict,
        "expected": row.exit_code is ExitCode.OK and not row.unexpected_pass,
        "xfail": row.xfail,
        "ticket": (row.entry and row.entry.ticket) or None,
        "expired": row.has_expired,
        "ready_to_remove": row.is_shown_fixed,
        "new": row.alert and row.alert.kind,
        "outcomes": row.outcomes,
        "examples": [_example_data(example) for example in row.examples],
        "metrics": {name: dict(zip(("mean", "low", "high"), each, strict=True)) for name, each in row.metrics.items()},
        "warnings": row.warnings,
    }


def _example_data(example: Example) -> dict[str, Any]:
    result = example.result
    named = {"outcome": result.outcome, "signature": result.signature, "message": result.message}
    return named | {"count": example.count, "attempt": example.attempt}


def runner_label(job: Job) -> str:
    return f"{job.request.runner} (simulated)" if job.simulated else job.request.runner


def machine_fault_note(count: int) -> str:
    return f"The machine failed in {counted(count, 'attempt')}. Those count in no rate. Check the machine."


def toolchain_line(toolchain: Toolchain) -> str:
    borrowed = [role for role in toolchain.borrowed if role != "filecheck"]
    note = f"; borrowed {' and '.join(borrowed)}" if borrowed else ""
    version = f"clang {toolchain.version}" if toolchain.version else "no compiler"
    return f"{toolchain.name}: {version}, digest {toolchain.digest[:12]}{note}"


def _name_on_toolchain(row: Row) -> str:
    toolchain = row.job.request.toolchain
    return row.name if toolchain == NO_TOOLCHAIN else f"{row.name} on {toolchain.name}"


def verdict_text(row: Row) -> Text:
    if row.unexpected_pass:
        return Text("pass (unexpected: xfail)", "warning")
    if row.excused and row.exit_code is not ExitCode.FINDING:
        return Text(f"{row.verdict} (xfail)", "warning")
    if row.rate.hits and row.exit_code is not ExitCode.FINDING:
        return Text(f"{row.verdict} (known)", "warning")
    if row.rate.hits and row.has_expired:
        return Text(f"{row.verdict} (xfail expired)", "bad")
    if row.outcomes.get(Outcome.BUILD_ERROR):
        return Text("error (build_error)", "bad")
    if not row.outcomes:
        return Text("not run", "warning")
    tones: dict[Verdict, Tone] = {Verdict.PASS: "good", Verdict.SKIP: "quiet"}
    return Text(row.verdict, tones.get(row.verdict, "bad"))


def rate_text(row: Row, rule: StoppingRule | None = None) -> str:
    uncounted = [f"{count} {outcome}" for outcome, count in row.outcomes.items() if outcome not in COUNTED]
    if not row.rate.runs:
        return ", ".join(["no runs", *uncounted])
    certain = row.job.request.case.deterministic and row.rate.runs == 1
    text = f"{row.rate.hits}/1 (deterministic)" if certain else describe(row.rate)
    if rule and rule.rule_out is not None and not row.rate.hits and row.attempts >= rule.runs_wanted:
        # The two-sided interval reaches a little above this one-sided bound, and would seem to contradict it.
        text = f"0/{row.rate.runs}: the rate is below {percent(rule.rule_out)}"
    if row.attempts != row.rate.runs:
        text += f", in {counted(row.attempts, 'attempt')}"
    return f"{text}; also {', '.join(uncounted)}" if uncounted else text


def row_line(row: Row) -> str:
    toolchain = row.job.request.toolchain
    on = "" if toolchain == NO_TOOLCHAIN else f" on {toolchain.name}, {runner_label(row.job)}"
    return one_line(f"{row.name}{on}: {verdict_text(row).text}, {rate_text(row)}")


def _table(summary: RunSummary) -> Table:
    """A toolchain or a runner that all the rows share gets no column, and is named under the table."""
    rows = summary.rows
    listed = [row for row in rows if len(rows) <= _TABLE_ROWS or not _is_unremarkable(row)]
    cells: list[tuple[str | Text, ...]] = [
        (
            row.name,
            row.job.request.toolchain.name,
            runner_label(row.job),
            verdict_text(row),
            rate_text(row, summary.rule),
        )
        for row in listed
    ]
    folded = [row for row in rows if _is_unremarkable(row)] if len(listed) < len(rows) else []
    if passes := [row.rate.runs for row in folded if row.outcomes]:
        runs = counted(min(passes), "run") + (" or more" if max(passes) > min(passes) else "")
        cells.append((f"{len(passes):,} more", "", "", Text("pass", "good"), f"no hit in {runs} each"))
    if not_run := len(folded) - len(passes):
        cells.append((f"{not_run:,} more", "", "", Text("not run", "warning"), ""))
    has_toolchains = len({row.job.request.toolchain.name for row in rows}) > 1
    has_runners = len({runner_label(row.job) for row in rows if not row.job.request.case.is_static}) > 1
    shown = (True, has_toolchains, has_runners, True, True)
    columns = ("Case", "Toolchain", "Runner", "Verdict", "Hits/runs (95% interval)")
    return Table(tuple(compress(columns, shown)), [tuple(compress(row, shown)) for row in cells])


def _is_unremarkable(row: Row) -> bool:
    """Whether it only passed, or was never reached."""
    return row.outcomes.keys() <= {Outcome.PASS} and not row.unexpected_pass


def _known(rows: list[Row]) -> Iterator[Block]:
    if known := [row for row in rows if row.rate.hits and row.exit_code is not ExitCode.FINDING]:
        yield Heading(f"{len(known):,} known, and not shown to be worse")
        yield Bullets([f"{_name_on_toolchain(row)}: {row.rate.hits}/{row.rate.runs}" for row in known[:_DETAILED_ROWS]])
        if len(known) > _DETAILED_ROWS:
            yield Text(f"{len(known) - _DETAILED_ROWS:,} more are in --json and `regress history`.", "quiet")
    if any(row.job.simulated for row in rows):
        yield Text(SIMULATOR_NOTE, "quiet")


def _notes(summary: RunSummary) -> Iterator[Block]:
    rows = summary.rows
    toolchains = {row.job.request.toolchain.name: row.job.request.toolchain for row in rows}
    lines = [toolchain_line(each) for each in toolchains.values() if each != NO_TOOLCHAIN]
    if lines or any(row.job.simulated for row in rows):
        runners = dict.fromkeys(runner_label(row.job) for row in rows)
        lines.append(f"Run by the {' and '.join(runners)} runner{'s' if len(runners) > 1 else ''}.")
    yield from (Text(line, "quiet") for line in lines)
    if any(row.job.simulated and row.rate.runs for row in rows):
        yield Text(SIMULATOR_NOTE, "quiet")
    if summary.readers:
        yield Text(f"Output read with: {', '.join(summary.readers)}", "quiet")
    yield from (Text(f"{row.name}: {warning}", "warning") for row in rows for warning in row.warnings)
    yield from quarantine_notes(rows)
    metrics: list[tuple[str | Text, ...]] = [
        (
            _name_on_toolchain(row) if len(toolchains) > 1 else row.name,
            name,
            f"{mean:.6g}",
            f"{low:.6g} to {high:.6g}",
        )
        for row in rows
        if not row.job.request.case.is_static
        for name, (mean, low, high) in row.metrics.items()
    ]
    if metrics:
        yield Table(("Case", "Metric", "Mean", "Range"), metrics[:_TABLE_ROWS])


def _details(rows: list[Row]) -> Iterator[Block]:
    skips: Counter[str] = Counter()
    for row in rows:
        skips.update({each.result.message for each in row.examples if each.result.outcome is Outcome.SKIP})
    if skips:
        reasons = skips.most_common(_DETAILED_ROWS)
        yield Heading("Skipped")
        yield Bullets([f"{counted(count, 'case')}: {why or 'no reason given'}" for why, count in reasons])
    troubled = [row for row in rows if row.outcomes.keys() - {Outcome.PASS, Outcome.SKIP}]
    known = [row for row in troubled if row.exit_code is ExitCode.OK]
    shown = [row for row in troubled if row.exit_code][:_DETAILED_ROWS] + known[:_DETAILED_KNOWN_ROWS]
    for row in shown:
        reason = f" (known: {entry_text(row.entry)})" if row.entry and row.excused else ""
        yield Heading(_name_on_toolchain(row) + reason, "bad" if row.exit_code else "warning")
        hits = [each for each in row.examples if each.result.outcome in HITS]
        errors = [each for each in row.examples if each.result.outcome in (Outcome.ERROR, Outcome.BUILD_ERROR)]
        for example in hits[:_EXAMPLES] + errors[:_EXAMPLES]:
            yield from _example(example, _LOG_LINES if row.exit_code else _KNOWN_LOG_LINES)
    if len(shown) < len(troubled):
        yield Text(f"The details of {len(troubled) - len(shown):,} more are in --json and `regress history`.", "quiet")


def _example(example: Example, lines: int) -> Iterator[Block]:
    result = example.result
    yield Text(f"{example.count:,} x {result.signature or result.outcome} (the first: regress show {example.attempt})")
    body = excerpt(result.message, lines)
    if result.log.strip() and result.log.strip() not in body:
        log = excerpt(result.log, lines)
        body = log if body in log else f"{body}\n{log}"
    if body:
        yield Code(body)


def condition_blocks(title: str, explanations: list[Explanation]) -> Iterator[Block]:
    if sum(explanation.cases for explanation in explanations) == 1:
        return  # The table of results already shows the params of a single case.
    yield Heading(title)
    for explanation in explanations:
        if len(explanations) > 1:
            yield Text(f"{explanation.signature} ({counted(explanation.cases, 'case')}):")
        yield Bullets(list(explanation.conditions) or ["no short condition on params separates them"])


def _closing(summary: RunSummary) -> Iterator[Block]:
    verdicts = Counter(verdict_text(row).text for row in summary.rows)
    code = summary.exit_code
    tone: Tone = "good" if code is ExitCode.OK else "bad" if code is ExitCode.FINDING else "warning"
    yield Heading(", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items()), tone)
    unfinished = sum(not row.complete and row.verdict is not Verdict.SKIP for row in summary.rows)
    for pattern in summary.unmatched_tests:
        yield Text(f"No test matches --test {pattern}, so this is no pass.", "warning")
    if summary.rule.rule_out is not None:
        yield _rule_out(summary, percent(summary.rule.rule_out))
    if summary.stop_reason in STOP_MESSAGES and (unfinished or summary.stop_reason is not StopReason.BUDGET):
        yield Text(STOP_MESSAGES[summary.stop_reason], "warning")
    elif unfinished:
        yield Text(f"{counted(unfinished, 'case')} stopped short of what was asked for.", "warning")
    elif code is ExitCode.NO_ANSWER and not any(row.rate.runs for row in summary.rows):
        yield Text("Nothing was judged, so this is no pass.", "warning")
    if errors := sum(row.outcomes.get(Outcome.ERROR, 0) for row in summary.rows):
        yield Text(f"{counted(errors, 'error')} counted neither as a pass nor as a hit.", "warning")
    failing = (row for row in summary.rows if row.exit_code and row.rate.hits and not row.job.request.is_imported)
    if hit := next((each for row in failing for each in row.examples if each.result.hits), None):
        yield Text(f"To run a hit again with the same seed: regress replay {hit.attempt}")
    yield Text(f"Run {summary.run} (seed {summary.seed}) is stored in {summary.database}", "quiet")


def _rule_out(summary: RunSummary, rate: str) -> Text:
    wanted = summary.rule.runs_wanted
    if summary.exit_code is ExitCode.OK:
        short = sum(row.attempts < wanted for row in summary.rows)
        if short == len(summary.rows):
            return Text("No rate was measured: one attempt settles a deterministic case.", "good")
        scope = f", except in {counted(short, 'case')} that skipped or ran only once" if short else ""
        return Text(
            f"A hit rate of {rate} is ruled out{scope}: {wanted:,} clean runs exclude it, with 95% confidence.", "good"
        )
    if any(row.rate.hits for row in summary.rows):
        return Text(f"A hit rate of {rate} is not ruled out: it still hits.", "bad")
    return Text(f"A hit rate of {rate} is not ruled out: that takes {wanted:,} clean runs.", "warning")


def _check(row: Row) -> Check:
    case, name = row.job.request.case, _name_on_toolchain(row)
    lines = [f"{verdict_text(row).text}, {runner_label(row.job)}: {rate_text(row)}"]
    if row.entry and row.rate.hits:
        lines[0] += f"; {entry_text(row.entry)}"
    message = "\n".join(lines + [example.result.message for example in row.examples[:_EXAMPLES]])
    if row.exit_code is not ExitCode.OK:
        return Check(case.suite, name, "failed" if row.rate.hits else "error", message, row.seconds)
    return Check(case.suite, name, "passed" if row.verdict is Verdict.PASS else "skipped", message, row.seconds)
