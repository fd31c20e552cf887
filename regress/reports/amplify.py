"""The report of `amplify`."""

import shlex
from collections.abc import Iterator
from typing import Any

from regress.amplify.driver import AmplifySummary, GateCost, Reproducer
from regress.amplify.tournament import Score
from regress.flaky.intervals import Rate, describe, percent
from regress.model import NO_TOOLCHAIN
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text
from regress.reports.rates import SIMULATOR_NOTE, STOP_MESSAGES, machine_fault_note
from regress.reports.text import counted
from regress.suite.adhoc import case_options

_TABLE_ROWS = 20


def amplify_report(summary: AmplifySummary, suites: tuple[str, ...], runner: str | None) -> Report:
    results = [
        _score_data(each, each.rate(fixed=False))
        | {"dropped_after_round": each.dropped_after, "obstacle": each.obstacle}
        for each in summary.scores
    ]
    data: dict[str, Any] = {"best": None, "results": results, **summary.origin.as_json()}
    blocks, checks = list(_no_winner(summary)), []
    if (best := summary.best) and best.gate:
        command = _command(best, suites, runner)
        data["best"] = _best_data(best, command)
        blocks = list(_winner(best, best.gate, command))
        checks = [Check("amplify", best.fresh.case, "passed", describe(best.rate))]
    blocks += _table(summary)
    if summary.machine_faults:
        blocks.append(Text(machine_fault_note(summary.machine_faults), "warning"))
    if summary.stop_reason in STOP_MESSAGES:
        blocks.append(Text(STOP_MESSAGES[summary.stop_reason], "warning"))
    return Report(data, blocks, summary.exit_code, checks)


def _speed(score: Score) -> str:
    speed = score.hits_per_second
    return f"{speed:,.0f}" if speed >= 100 else f"{speed:.3g}"


def _command(best: Reproducer, suites: tuple[str, ...], runner: str | None) -> str:
    request = best.job.request
    words = ["regress", "run", *suites, "-k", request.case.id, *case_options(request.case)]
    words += [] if request.toolchain == NO_TOOLCHAIN else ["--toolchain", request.toolchain.name]
    return shlex.join(words + (["--runner", runner] if runner else []))


def _winner(best: Reproducer, gate: GateCost, command: str) -> Iterator[Block]:
    fresh = best.fresh
    inside = f", in {counted(fresh.attempts, 'attempt')}" if fresh.attempts != fresh.runs else ""
    seconds = 2 * gate.to_reject * fresh.seconds_each
    yield Heading(f"The best reproducer is {fresh.case}", "good")
    yield Bullets(
        [
            f"Measured again: {describe(best.rate)}{inside}; {_speed(fresh)} hits per second",
            f"Signature: {fresh.signature}",
            f"A gate on it (--tolerance {percent(gate.tolerance)}) rejects this bug after about "
            f"{counted(gate.to_reject, 'pair')} of runs ({seconds:,.1f} s).",
            f"It accepts a clean candidate after {counted(gate.to_accept, 'pair')}.",
        ]
    )
    yield from (Text("To run it:"), Code(command, "sh"))


def _no_winner(summary: AmplifySummary) -> Iterator[Block]:
    yield Heading("No reproducer was found", "warning")
    if summary.best and summary.best.rate.runs:
        yield Text(f"The best case, {summary.best.fresh.case}, did not hit again: {describe(summary.best.rate)}.")
    elif any(each.hits for each in summary.scores):
        yield Text("The best case was not measured again.")
    elif any(each.runs for each in summary.scores):
        yield Text("No case hit. Try other params, or a higher --max-runs or --budget.")
    else:
        yield Text("Nothing ran.")


def _table(summary: AmplifySummary) -> Iterator[Block]:
    if not summary.scores:
        return
    rows: list[tuple[str | Text, ...]] = [
        (
            each.case,
            describe(each.rate(fixed=False)) if each.runs else each.obstacle or "not run",
            _speed(each) if each.runs else "",
            "" if each.dropped_after is None else f"round {each.dropped_after}",
        )
        for each in summary.scores[:_TABLE_ROWS]
    ]
    attempts = sum(each.attempts for each in summary.scores)
    yield Heading(f"Compared: {counted(len(summary.scores), 'case')}, {counted(attempts, 'attempt')}")
    yield Table(("Case", "Hits/runs (95% interval)", "Hits/s", "Dropped"), rows)
    if len(summary.scores) > _TABLE_ROWS:
        yield Text(f"{len(summary.scores) - _TABLE_ROWS:,} more are in --json.", "quiet")
    if errors := [f"{each.case}: {each.obstacle}" for each in summary.scores if each.runs and each.obstacle]:
        yield Text("Some attempts counted neither as a pass nor as a hit:", "warning")
        yield Bullets(errors[:_TABLE_ROWS])
    if summary.simulated:
        yield Text(SIMULATOR_NOTE, "quiet")


def _score_data(score: Score, rate: Rate) -> dict[str, Any]:
    return {
        "case": score.case,
        "runs": rate.runs,
        "hits": rate.hits,
        "interval": [rate.low, rate.high],
        "interval_method": rate.method,
        "attempts": score.attempts,
        "hits_per_second": score.hits_per_second,
        "signature": score.signature,
    }


def _best_data(best: Reproducer, command: str) -> dict[str, Any]:
    request = best.job.request
    return _score_data(best.fresh, best.rate) | {
        "params": request.case.params,
        "toolchain": request.toolchain.name,
        "runner": request.runner,
        "simulated": best.job.simulated,
        "gate": best.gate,
        "command": command,
    }
