"""The report of `run` and `repeat`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from regress.engine.dispatch import Ending
from regress.errors import ExitCode
from regress.flaky.intervals import describe, percent
from regress.model import COUNTED, HITS, NO_TOOLCHAIN, Job, Outcome, Toolchain, Verdict
from regress.rates.summary import Example, Row, RunSummary
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.text import counted, excerpt, one_line

SIMULATOR_NOTE = "Simulated rates describe the simulator's scheduler, not silicon."
_TABLE_ROWS = 60  # Beyond this, plain passes are counted and not listed.
_DETAILED_ROWS = 10
_DETAILED_KNOWN_ROWS = 2
_EXAMPLES = 3
_LOG_LINES = 15
_ENDINGS = {
    Ending.INTERRUPTED: "Interrupted. What finished is stored; the same command with --resume goes on.",
    Ending.NO_DEVICE: "No device is left to run on. The same command with --resume goes on.",
}


def run_report(summary: RunSummary) -> Report:
    data = {"run": summary.run, "seed": summary.seed, "results": [row_data(row) for row in summary.rows]}
    data |= {"readers": summary.readers, "conditions": summary.conditions}
    if not summary.rows:
        return Report(data, [Text("No case was selected, so nothing ran.", "warning")], summary.exit_code)
    blocks = [_table(summary.rows), *_notes(summary), *_details(summary.rows), *_conditions(summary)]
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
    return f"The machine failed in {counted(count, 'attempt')}. Those count in no rate, but the machine needs a look."


def toolchain_line(toolchain: Toolchain) -> str:
    borrowed = [role for role in toolchain.borrowed if role != "filecheck"]
    note = f"; borrowed {' and '.join(borrowed)}" if borrowed else ""
    return f"{toolchain.name}: clang {toolchain.version}, digest {toolchain.digest[:12]}{note}"


def name_of(row: Row) -> str:
    return f"{row.job.request.case.id} {row.test}".rstrip()


def verdict_text(row: Row) -> Text:
    if row.unexpected_pass:
        return Text("pass (unexpected: xfail)", "warning")
    if row.excused and row.exit_code is not ExitCode.FINDING:
        return Text(f"{row.verdict} (xfail)", "warning")
    if row.outcomes.get(Outcome.BUILD_ERROR):
        return Text("error (build_error)", "bad")
    if not row.outcomes:
        return Text("not run", "warning")
    tones: dict[Verdict, Tone] = {Verdict.PASS: "good", Verdict.SKIP: "quiet"}
    return Text(row.verdict, tones.get(row.verdict, "bad"))


def rate_text(row: Row) -> str:
    uncounted = [f"{count} {outcome}" for outcome, count in row.outcomes.items() if outcome not in COUNTED]
    if not row.rate.runs:
        return ", ".join(["no runs", *uncounted])
    certain = row.job.request.case.deterministic and row.rate.runs == 1
    text = f"{row.rate.hits}/1 (deterministic)" if certain else describe(row.rate)
    if row.attempts != row.rate.runs:
        text += f", in {counted(row.attempts, 'attempt')}"
    return f"{text}; also {', '.join(uncounted)}" if uncounted else text


def row_line(row: Row) -> str:
    toolchain = row.job.request.toolchain
    on = "" if toolchain == NO_TOOLCHAIN else f" on {toolchain.name}, {runner_label(row.job)}"
    return one_line(f"{name_of(row)}{on}: {verdict_text(row).text}, {rate_text(row)}")


def _table(rows: list[Row]) -> Table:
    listed = rows
    if len(rows) > _TABLE_ROWS:
        listed = [row for row in rows if row.verdict is not Verdict.PASS or row.unexpected_pass or row.exit_code]
    cells: list[tuple[str | Text, ...]] = [
        (
            name_of(row),
            row.job.request.toolchain.name,
            runner_label(row.job),
            verdict_text(row),
            rate_text(row),
        )
        for row in listed
    ]
    if len(listed) < len(rows):
        weakest = max((row for row in rows if row.verdict is Verdict.PASS), key=lambda row: row.rate.high)
        more = f"{len(rows) - len(listed):,} more"
        cells.append((more, "", "", Text("pass", "good"), f"at the least {rate_text(weakest)}"))
    columns = ("Case", "Toolchain", "Runner", "Verdict", "Hits/runs (95% interval)")
    if all(row.job.request.toolchain == NO_TOOLCHAIN for row in rows):
        return Table((columns[0], *columns[3:]), [(row[0], *row[3:]) for row in cells])
    return Table(columns, cells)


def _notes(summary: RunSummary) -> Iterator[Block]:
    rows = summary.rows
    toolchains = {row.job.request.toolchain.name: row.job.request.toolchain for row in rows}
    yield from (Text(toolchain_line(each), "quiet") for each in toolchains.values() if each.compiler)
    if any(row.job.simulated and row.rate.runs for row in rows):
        yield Text(SIMULATOR_NOTE, "quiet")
    if summary.readers:
        yield Text(f"Output read with: {', '.join(summary.readers)}", "quiet")
    yield from (Text(f"{name_of(row)}: {warning}", "warning") for row in rows for warning in row.warnings)
    for row in rows:
        if row.unexpected_pass:
            yield Text(f"Unexpected pass: {name_of(row)} is marked xfail ({row.xfail}).", "warning")
    metrics = [
        (name_of(row), row.job.side, name, f"{mean:.6g}", f"{low:.6g} to {high:.6g}")
        for row in rows
        if row.job.request.runner != "isa"
        for name, (mean, low, high) in row.metrics.items()
    ]
    if metrics:
        yield Table(("Case", "Toolchain", "Metric", "Mean", "Range"), [*metrics[:_TABLE_ROWS]])


def _details(rows: list[Row]) -> Iterator[Block]:
    skips = Counter(row.examples[0].result.message for row in rows if row.verdict is Verdict.SKIP)
    if skips:
        yield Heading("Skipped")
        yield Bullets(
            [f"{counted(count, 'case')}: {why or 'no reason given'}" for why, count in skips.most_common(_EXAMPLES * 3)]
        )
    troubled = [row for row in rows if row.examples and row.verdict is not Verdict.SKIP]
    known = [row for row in troubled if row.exit_code is ExitCode.OK]
    shown = [row for row in troubled if row.exit_code][:_DETAILED_ROWS] + known[:_DETAILED_KNOWN_ROWS]
    for row in shown:
        toolchain = row.job.request.toolchain
        on = "" if toolchain == NO_TOOLCHAIN else f" on {toolchain.name}"
        yield Heading(f"{name_of(row)}{on}", "bad" if row.exit_code else "warning")
        if row.excused:
            yield Text(f"Known: {row.xfail}")
        for example in row.examples[:_EXAMPLES]:
            yield from _example(example)
    if len(shown) < len(troubled):
        yield Text(
            f"The details of {len(troubled) - len(shown):,} more are in --json and `regress history`.",
            "quiet",
        )


def _example(example: Example) -> Iterator[Block]:
    result = example.result
    what = result.signature if result.outcome in HITS else result.outcome
    yield Text(f"{example.count:,} x {what} (the first: regress show {example.attempt})")
    body = excerpt(result.message, _LOG_LINES)
    if result.log.strip() and result.log.strip() not in body:
        log = excerpt(result.log, _LOG_LINES)
        body = log if body in log else f"{body}\n{log}"
    if body:
        yield Code(body)


def _conditions(summary: RunSummary) -> Iterator[Block]:
    several = len({row.job.side for row in summary.rows}) > 1
    for found in summary.conditions:
        yield Heading(f"When {found.table} fails" + (f" on {found.toolchain}" if several else ""))
        for explanation in found.explanations:
            yield Text(f"{explanation.signature} ({counted(explanation.cases, 'case')}):")
            yield Bullets(list(explanation.conditions) or ["no short condition on params separates them"])


def _closing(summary: RunSummary) -> Iterator[Block]:
    verdicts = Counter(verdict_text(row).text for row in summary.rows)
    code = summary.exit_code
    tone: Tone = "good" if code is ExitCode.OK else "bad" if code is ExitCode.FINDING else "warning"
    yield Heading(", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items()), tone)
    unfinished = sum(not row.complete and row.verdict is not Verdict.SKIP for row in summary.rows)
    if summary.rule.rule_out is not None:
        yield _rule_out(summary, percent(summary.rule.rule_out))
    if summary.ending in _ENDINGS:
        yield Text(_ENDINGS[summary.ending], "warning")
    elif unfinished:
        yield Text(f"{counted(unfinished, 'case')} stopped short of what was asked for.", "warning")
    elif code is ExitCode.NO_ANSWER and not any(row.rate.runs for row in summary.rows):
        yield Text("Nothing was judged, so this is no pass.", "warning")
    if errors := sum(row.outcomes.get(Outcome.ERROR, 0) for row in summary.rows):
        yield Text(f"{counted(errors, 'error')} counted neither as a pass nor as a hit.", "warning")
    yield Text(f"Run {summary.run} (seed {summary.seed}) is stored in {summary.database}", "quiet")


def _rule_out(summary: RunSummary, rate: str) -> Text:
    wanted = summary.rule.runs_wanted
    if summary.exit_code is ExitCode.OK:
        short = sum(row.attempts < wanted for row in summary.rows)
        if short == len(summary.rows):
            return Text("No rate was measured: one attempt settles a deterministic case.", "good")
        scope = f", except in {counted(short, 'case')} that skipped or ran only once" if short else ""
        return Text(
            f"A hit rate of {rate} is ruled out{scope}: {wanted:,} clean runs exclude it, one-sided at 95%.", "good"
        )
    if any(row.rate.hits for row in summary.rows):
        return Text(f"A hit rate of {rate} is not ruled out: it still hits.", "bad")
    return Text(f"A hit rate of {rate} is not ruled out: that takes {wanted:,} clean runs.", "warning")


def _check(row: Row) -> Check:
    case, toolchain = row.job.request.case, row.job.request.toolchain
    name = name_of(row) + ("" if toolchain == NO_TOOLCHAIN else f" on {toolchain.name}")
    lines = [f"{verdict_text(row).text}, {runner_label(row.job)}: {rate_text(row)}"]
    message = "\n".join(lines + [example.result.message for example in row.examples[:_EXAMPLES]])
    if row.exit_code is not ExitCode.OK:
        return Check(case.suite, name, "failed" if row.rate.hits else "error", message, row.seconds)
    return Check(case.suite, name, "passed" if row.verdict is Verdict.PASS else "skipped", message, row.seconds)
