"""A bisect's report: the answer, then the evidence for it at each level. As Markdown it is a bug report."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from regress.bisect.history import Label
from regress.bisect.summary import Count, Level, Summary
from regress.errors import ExitCode
from regress.flaky.intervals import describe, percent, rate_of
from regress.isa.diff import listing_diff, plain_listing
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text
from regress.reports.rates import SIMULATOR_NOTE
from regress.reports.text import counted, excerpt

_NOUNS = {"git": "commit", "toolchains": "toolchain", "passes": "pass"}
_STOPS = {
    "budget": "The --budget ended first. The same command with --resume goes on.",
    "max_runs": "The --max-runs were spent first. To go on, raise them and add --resume.",
    "interrupted": "Interrupted. The same command with --resume goes on.",
    "no_device": "No device is left to run on. The same command with --resume goes on.",
}
_STOP_CODES = {"interrupted": ExitCode.INTERRUPTED, "no_device": ExitCode.BROKEN}
_LOG_LINES = 20
_DIFF_LINES = 90
_TABLE_ROWS = 16  # Those nearest the suspects.
_SUREST = 0.999  # The model is not good for more digits than this.


def bisect_report(summary: Summary) -> Report:
    answered = summary.status in ("found", "range")
    code = _STOP_CODES.get(summary.stopped, ExitCode.OK if answered else ExitCode.NO_ANSWER)
    headline = _headline(summary)
    diff = listing_diff(*summary.isa) if summary.isa else ""
    blocks = [headline, *_answer(summary), *_levels(summary), *_machine_code(summary, diff), *_closing(summary)]
    name = summary.subject.name if summary.subject else summary.kind
    check = Check("bisect", name, "passed" if answered else "error", headline.text)
    return Report(_data(summary, diff), blocks, code, [check])


def _data(summary: Summary, diff: str) -> dict[str, Any]:
    subject = summary.subject
    data = {
        "status": summary.status,
        "case": subject and subject.case,
        "culprits": summary.culprits,
        "probability": summary.probability,
        "runs": summary.runs,
        "builds": summary.builds,
        "kind": summary.kind,
        "run": summary.run,
        "find": "fix" if summary.question.find_fix else "break",
        "headline": _headline(summary).text,
        "test": (subject and subject.test) or None,
        "signature": summary.question.signature,
        "threshold": subject and subject.threshold,
        "simulated": summary.simulated,
        "stopped": summary.stopped or None,
        "levels": summary.levels,
        "decisive": summary.decisive,
        "notes": summary.notes,
        "pins": summary.pins,
        "next_command": summary.next_command or None,
        "isa": summary.isa and {"diff": diff},
    }
    if summary.kind == "passes" and summary.isa:
        before, after = ("\n".join(plain_listing(listing)) for listing in summary.isa)
        data["isa"] = {"diff": diff, "before": before, "after": after}
    return dict(msgspec.to_builtins(data))


def _short(name: str) -> str:
    return name[:12] if re.fullmatch(r"[0-9a-f]{40,}", name) else name


def _titled(label: Label) -> str:
    return f"{_short(label.name)}  {label.subject}".rstrip()


def _chance(probability: float) -> str:
    return f"over {percent(_SUREST)}" if probability > _SUREST else f"{probability:.1%}"


def _headline(summary: Summary) -> Heading:
    level, noun = summary.levels[summary.decisive], _NOUNS[summary.kind]
    first = f"first {'fixed' if summary.question.find_fix else 'bad'} {noun}"
    if summary.status == "found":
        lead = "The change comes with the loss of" if level.reverted else f"The {first} is"
        return Heading(f"{lead} {_short(level.suspects[0].name)}", "good")
    if summary.status == "range":
        return Heading(f"The {first} is one of {len(summary.culprits):,} that cannot be told apart", "warning")
    if summary.status == "no_change":
        return Heading("No change between the two ends", "warning")
    if summary.culprits:
        return Heading(f"No answer yet: {counted(len(summary.culprits), 'suspect')} left", "warning")
    return Heading("No answer: the two ends could not both be measured", "bad")


def _answer(summary: Summary) -> Iterator[Block]:
    level = summary.levels[summary.decisive]
    if summary.status == "found":
        yield Code("\n".join(filter(None, (level.suspects[0].name, level.suspects[0].subject))))
    elif level.suspects:
        names = [_titled(label) for label in level.suspects]
        if unnamed := len(summary.culprits) - len(names):
            names.insert(len(names) // 2, f"... {unnamed:,} more ...")
        yield Code("\n".join(names))
    if facts := list(_facts(summary, level)):
        yield Bullets(facts)
    if summary.status in ("found", "range") and summary.subject and not summary.subject.threshold:
        yield from _caveats(summary, level)
    if summary.status == "range":
        tried = sum(level.first <= each.point < level.last for each in level.tried)
        untried = level.last - level.first - tried
        rest = f"; {untried:,} more lie between those, or were skipped, and were not tried" if untried else ""
        yield Text(f"{tried:,} of them could not be tested{rest}." if tried else f"{untried:,} of them were skipped.")
    if summary.status == "no_change":
        yield from map(Text, _advice(summary, level))


def _caveats(summary: Summary, level: Level) -> Iterator[Text]:
    fix = summary.question.find_fix
    good_side = level.after if fix else level.before
    before, after = level.signatures
    if good_side.hits and before.keys() & after.keys():
        where, change = ("after", "lowered") if fix else ("before", "raised")
        yield Text(f"The same failure also appears {where} it, so it only {change} the rate.", "warning")
    elif not fix and not good_side.hits and level.after.hits < level.after.runs:
        yield Text("No run before it hit, but it may only have exposed an older fault.", "quiet")


def _facts(summary: Summary, level: Level) -> Iterator[str]:
    subject = summary.subject
    if summary.decisive:  # The commit may belong to another repository than the one that the user named.
        outer = (each for each in summary.levels[1 : summary.decisive] if each.status == "found")
        yield "Inside: " + "; ".join(each.title for each in (*outer, level))
    if subject:
        lead = (
            f"Nearest to a change, of {subject.rivals:,}" if subject.rivals > 1 and not level.suspects else "Followed"
        )
        yield f"{lead}: {subject.name}" + (f", signature {subject.signature!r}" if subject.signature else "")
    if subject and subject.error:
        yield f"A hit is an attempt that cannot run: {subject.error}"
    if subject and summary.question.test:
        yield "The test ran alone" if subject.alone else "The test ran in its whole program; alone it showed no change"
    if subject and (threshold := subject.threshold):
        yield f"A hit is {threshold.metric} {'above' if threshold.above else 'below'} {threshold.value:.6g}"
    if summary.compiler and summary.kind != "toolchains":
        yield f"Compiler: {summary.compiler}; runner: {summary.runner}"
    for name, count in (("Before", level.before), ("After", level.after)):
        if count.runs:
            yield f"{name}: {_rate(count, exact=bool(subject and subject.deterministic))}"
    if summary.example and not (subject and subject.threshold):
        shown = f" (regress show {summary.example_attempt})" if summary.example_attempt else ""
        yield "A hit: " + excerpt(summary.example.strip().partition("\n")[0], 1) + shown
    if summary.probability:
        yield f"Probability: {_chance(summary.probability)}"


def _rate(count: Count, *, exact: bool) -> str:
    rate = f"{count.hits}/{count.runs}" if exact else describe(rate_of(count.hits, count.runs, fixed=False))
    return rate if count.median is None else f"median {count.median:.6g}; hits {rate}"


def _advice(summary: Summary, level: Level) -> Iterator[str]:
    fix = summary.question.find_fix
    good, bad = (level.after, level.before) if fix else (level.before, level.after)
    before, after = level.signatures
    if good.hits * bad.runs > 2 * bad.hits * good.runs and good.hits > 0:
        yield f"If anything, it goes the other way: {'leave out' if fix else 'add'} --find fix to look for that."
    elif (odd := before.keys() - after.keys() if fix else after.keys() - before.keys()) and before and after:
        yield f"Both ends hit, but not alike. To follow one failure, add --signature {shlex.quote(min(odd))}."
    elif not bad.hits and not (summary.subject and summary.subject.threshold):
        yield "It never hit. Check that the test uses what each end builds; `regress amplify` can raise a low rate."


def _levels(summary: Summary) -> Iterator[Block]:
    for index, level in enumerate(summary.levels):
        if not level.tried:
            continue
        yield Heading(f"{'Inside ' if index else ''}{level.title}: {counted(level.size - 1, 'step')}")
        yield from _table(summary, level)
        if index != summary.decisive:
            yield Text(_outcome(level))
        if level.obstacle.strip():
            yield Code(excerpt(level.obstacle, _LOG_LINES))
        for warning in level.warnings:
            yield Text(warning, "warning")


def _outcome(level: Level) -> str:
    if level.status == "found":
        return f"The change is in {_titled(level.suspects[0])}"
    if level.status == "no_change":
        return "Nothing changes along this line alone."
    return "This search did not finish." if level.suspects else "Its two ends could not both be measured."


def _table(summary: Summary, level: Level) -> Iterator[Block]:
    ends = (0, level.size - 1)
    nearest = sorted(level.tried, key=lambda each: (each.point not in ends, _distance(each.point, level)))
    threshold = summary.subject and summary.subject.threshold
    rows: list[tuple[str | Text, ...]] = []
    for each in sorted(nearest[:_TABLE_ROWS], key=lambda each: each.point):
        count = each.count
        hits = Text(f"{count.hits}/{count.runs}", "bad" if count.hits else "good") if count.runs else Text("-")
        value = ["-" if count.median is None else f"{count.median:.6g}"] if threshold else []
        about = each.label.subject
        if each.untestable:
            about = f"{about} (cannot be tested: {each.untestable})".strip()
        mark = "here" if level.status == "found" and each.point == level.first else ""
        rows.append((f"{each.point:,}", _short(each.label.name), hits, *value, mark, excerpt(about, 1, 200)))
    yield Table(("step", _NOUNS[summary.kind], "hits", *([threshold.metric] if threshold else []), "", ""), rows)
    if len(nearest) > _TABLE_ROWS:
        yield Text(f"{len(nearest) - _TABLE_ROWS} more were tried; --json lists them.", "quiet")


def _distance(point: int, level: Level) -> int:
    return min(abs(point - level.first), abs(point - level.last))


def _machine_code(summary: Summary, diff: str) -> Iterator[Block]:
    if diff:
        yield Heading("The ISA just before and after")
        yield Code(excerpt(diff, _DIFF_LINES), "diff")
    elif summary.isa:
        yield Text("The kernel's instructions are the same just before and after.", "warning")


def _closing(summary: Summary) -> Iterator[Block]:
    if summary.pins:
        yield Table(("differs", "before", "after"), [(pin.name, pin.before, pin.after) for pin in summary.pins])
    if summary.next_command:
        yield Text("To go on to the commit, in a clone of that repository:")
        yield Code(summary.next_command, "sh")
    for note in summary.notes:
        yield Text(note)
    if summary.stopped:
        yield Text(_STOPS[summary.stopped], "warning")
    if summary.simulated:
        yield Text(SIMULATOR_NOTE, "quiet")
    headline, spent = _headline(summary), f"{counted(summary.runs, 'run')}, {counted(summary.builds, 'build')}"
    yield Text(f"{headline.text} ({spent}; stored as run {summary.run}).", headline.tone)
