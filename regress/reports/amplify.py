"""The report of `amplify`."""

import shlex
from collections.abc import Iterator
from typing import Any

from regress.amplify.driver import Amplification, Reproducer
from regress.amplify.race import Standing
from regress.engine.dispatch import Ending
from regress.flaky.intervals import Rate, describe, percent
from regress.model import NO_TOOLCHAIN
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text
from regress.reports.rates import SIMULATOR_NOTE, machine_fault_note
from regress.reports.text import counted

_TABLE_ROWS = 20
_ENDINGS = {
    Ending.BUDGET: "The budget ran out.",
    Ending.INTERRUPTED: "Interrupted.",
    Ending.NO_DEVICE: "No device is left to run on.",
}


def amplify_report(found: Amplification, suites: tuple[str, ...], runner: str | None) -> Report:
    best = found.best
    command = _command(best, suites, runner) if best else ""
    blocks = [*(_winner(best, command) if best and best.fresh.hits else _no_winner(found)), *_race(found)]
    if found.machine_faults:
        blocks.append(Text(machine_fault_note(found.machine_faults), "warning"))
    if found.ending in _ENDINGS:
        blocks.append(Text(f"{_ENDINGS[found.ending]} The same command with --resume goes on.", "warning"))
    data = {
        "best": _best_data(best, command) if best and best.fresh.hits else None,
        "results": [
            _standing_data(each, _rate(each)) | {"dropped_after_round": each.dropped_after, "obstacle": each.obstacle}
            for each in found.standings
        ],
    }
    checks = [Check("amplify", best.fresh.case, "passed", describe(best.rate))] if best and best.fresh.hits else []
    return Report(data, blocks, found.exit_code, checks)


def _rate(standing: Standing) -> Rate:
    return standing.rate(fixed=False)


def _speed(standing: Standing) -> str:
    speed = standing.hits_per_second
    return f"{speed:,.0f}" if speed >= 100 else f"{speed:.3g}"


def _command(best: Reproducer, suites: tuple[str, ...], runner: str | None) -> str:
    request = best.job.request
    words = ["regress", "run", *suites, "-k", request.case.id]
    words += [] if request.toolchain == NO_TOOLCHAIN else ["--toolchain", request.toolchain.name]
    return shlex.join(words + (["--runner", runner] if runner else []))


def _winner(best: Reproducer, command: str) -> Iterator[Block]:
    fresh, gate = best.fresh, best.gate
    assert gate is not None
    inside = f", in {counted(fresh.attempts, 'attempt')}" if fresh.attempts != fresh.runs else ""
    seconds = 2 * gate.to_reject * fresh.seconds_each
    yield Heading(f"The best reproducer is {fresh.case}", "good")
    yield Bullets(
        [
            f"Measured afresh: {describe(best.rate)}{inside}; {_speed(fresh)} hits per second",
            f"Signature: {fresh.signature}",
            f"A gate on it, with --tolerance {percent(gate.tolerance)}, rejects this bug after about "
            f"{counted(gate.to_reject, 'attempt')} a side ({seconds:,.1f} s in all), "
            f"and accepts a clean candidate after {gate.to_accept:,}",
        ]
    )
    yield Code(command, "sh")


def _no_winner(found: Amplification) -> Iterator[Block]:
    yield Heading("No reproducer was found", "warning")
    if found.best and found.best.rate.runs:
        yield Text(f"{found.best.fresh.case} won the race, but did not hit again: {describe(found.best.rate)}.")
    elif any(each.hits for each in found.standings):
        yield Text("The leader was not measured afresh.")
    elif any(each.runs for each in found.standings):
        yield Text("No case hit. Try other params, or a higher --max-runs or --budget.")
    else:
        yield Text("Nothing ran.")


def _race(found: Amplification) -> Iterator[Block]:
    if not found.standings:
        return
    rows: list[tuple[str | Text, ...]] = [
        (
            each.case,
            describe(_rate(each)) if each.runs else each.obstacle or "not run",
            f"{each.seconds_each:.3g}" if each.runs else "",
            _speed(each) if each.runs else "",
            "" if each.dropped_after is None else f"after round {each.dropped_after}",
        )
        for each in found.standings[:_TABLE_ROWS]
    ]
    attempts = sum(each.attempts for each in found.standings)
    yield Heading(f"The race: {counted(len(found.standings), 'case')}, {counted(attempts, 'attempt')}")
    yield Table(("Case", "Hits/runs (95% interval)", "Seconds each", "Hits per second", "Dropped"), rows)
    if len(found.standings) > _TABLE_ROWS:
        yield Text(f"{len(found.standings) - _TABLE_ROWS:,} more are in --json.", "quiet")
    if errors := [f"{each.case}: {each.obstacle}" for each in found.standings if each.runs and each.obstacle]:
        yield Text("Some attempts counted neither as a pass nor as a hit:", "warning")
        yield Bullets(errors[:_TABLE_ROWS])
    if found.simulated:
        yield Text(SIMULATOR_NOTE, "quiet")


def _standing_data(standing: Standing, rate: Rate) -> dict[str, Any]:
    return {
        "case": standing.case,
        "runs": rate.runs,
        "hits": rate.hits,
        "interval": [rate.low, rate.high],
        "interval_method": rate.method,
        "attempts": standing.attempts,
        "hits_per_second": standing.hits_per_second,
        "signature": standing.signature,
    }


def _best_data(best: Reproducer, command: str) -> dict[str, Any]:
    request = best.job.request
    return _standing_data(best.fresh, best.rate) | {
        "params": request.case.params,
        "toolchain": request.toolchain.name,
        "runner": request.runner,
        "simulated": best.job.simulated,
        "gate": best.gate,
        "command": command,
    }
