"""A bisect's report: the answer, the evidence for it, and the next command. As Markdown it is a bug report."""

import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from regress.bisect.history import Label
from regress.bisect.measuring.symptom import Threshold
from regress.bisect.summary import BisectSummary, Count, Level, TestedPoint
from regress.errors import ExitCode
from regress.flaky.intervals import describe, rate_of
from regress.isa.diff import excerpt as diff_excerpt
from regress.isa.diff import listing_diff, plain_listing
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text
from regress.reports.rates import SIMULATOR_NOTE
from regress.reports.text import counted, excerpt, short_name

_NOUNS = {"git": "commit", "toolchains": "toolchain", "passes": "pass", "tests": "test"}
_STOPS = {
    "budget": "The --budget ran out. To go on, add --resume to the same command.",
    "max_runs": "The --max-runs ran out. To go on, raise it and add --resume.",
    "interrupted": "Interrupted. To go on, add --resume to the same command.",
    "no_device": "No device is left to run on. To go on, add --resume to the same command.",
}
_STOP_CODES = {"interrupted": ExitCode.INTERRUPTED, "no_device": ExitCode.BROKEN}
_HIT_LINES = 4
_LOG_LINES = 20
_DIFF_LINES = 24
_TABLE_ROWS = 10  # The ends, and the points nearest to the suspects.


def bisect_report(summary: BisectSummary) -> Report:
    code = ExitCode.OK if summary.has_culprit else ExitCode.NO_ANSWER
    headline = _headline(summary)
    diff = listing_diff(*summary.isa) if summary.isa else ""
    blocks = [headline, *_answer(summary), *_levels(summary), *_machine_code(summary, diff), *_next_steps(summary)]
    name = summary.symptom.name if summary.symptom else summary.kind
    check = Check("bisect", name, "passed" if summary.has_culprit else "error", headline.text)
    return Report(_data(summary, diff), blocks, _STOP_CODES.get(summary.stopped or "", code), [check])


def _data(summary: BisectSummary, diff: str) -> dict[str, Any]:
    symptom = summary.symptom
    as_they_are = ("status", "culprits", "probability", "runs", "builds", "kind", "run", "simulated", "stopped")
    details = ("levels", "decisive", "notes", "pins", "next_command", "reduce_command")
    data = {name: getattr(summary, name) for name in (*as_they_are, *details)} | {
        "case": symptom and symptom.case,
        "test": (symptom and symptom.test) or None,
        "find": "fix" if summary.options.find_fix else "break",
        "headline": _headline(summary).text,
        "signature": summary.options.signature,
        "threshold": _threshold(summary),
        "followed_error": symptom and symptom.error,
        "isa": summary.isa and {"diff": diff},
        **summary.origin.as_json(),
    }
    if summary.kind == "passes" and summary.isa:
        before, after = ("\n".join(plain_listing(listing)) for listing in summary.isa)
        data["isa"] = {"diff": diff, "before": before, "after": after}
    return dict(msgspec.to_builtins(data))


def _threshold(summary: BisectSummary) -> Threshold | None:
    return summary.symptom.threshold if summary.symptom else None


def _titled(label: Label) -> str:
    return f"{short_name(label.name)}  {label.subject}".rstrip()


def _headline(summary: BisectSummary) -> Heading:
    level, noun, fix = summary.levels[summary.decisive], _NOUNS[summary.kind], summary.options.find_fix
    culprit = f"first {'fixed' if fix else 'bad'} {noun}"
    if threshold := _threshold(summary):
        culprit = f"{noun} that {'lowers' if threshold.above == fix else 'raises'} {threshold.metric}"
    elif summary.symptom and summary.symptom.error:
        culprit = f"first {noun} that {'runs again' if fix else 'cannot run'}"
    if summary.kind == "tests" and summary.status in ("found", "no_change"):
        return _headline_of_order(summary, level)
    if summary.status == "found":
        lead = "The change comes with the loss of" if level.reverted else f"The {culprit} is"
        return Heading(f"{lead} {short_name(level.suspects[0].name)}", "good")
    if summary.status == "range":
        return Heading(f"The {culprit} is one of {len(summary.culprits):,} that cannot be told apart", "warning")
    if summary.status == "no_change":
        return Heading("No change between the two ends", "warning")
    if summary.culprits:
        return Heading(f"No answer yet: {counted(len(summary.culprits), 'suspect')} left", "warning")
    return Heading("No answer: the two ends could not both be measured", "bad")


def _headline_of_order(summary: BisectSummary, level: Level) -> Heading:
    test = summary.options.test
    if summary.status == "found":
        how = "hits more often than alone" if level.before.hits else "does not hit alone, and does"
        return Heading(f"{test} {how} after {level.suspects[0].name}", "good")
    if level.before.hits:
        return Heading(f"{test} hits alone too, so it does not depend on an earlier test", "warning")
    return Heading(f"{test} was not shown to hit more often after other tests", "warning")


def _answer(summary: BisectSummary) -> Iterator[Block]:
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
    if summary.status == "range":
        tried = sum(level.first <= each.point < level.last for each in level.tried)
        yield Text(f"Of those, {tried:,} could not be tested and {level.last - level.first - tried:,} were not tried.")
    if summary.kind == "tests":
        return
    if summary.has_culprit and not _threshold(summary):
        yield from _caveats(level, fix=summary.options.find_fix)
    if summary.status == "no_change":
        yield from map(Text, _advice(summary, level))


def _facts(summary: BisectSummary, level: Level) -> Iterator[str]:
    if (symptom := summary.symptom) is None:
        return
    if summary.decisive:  # The commit may belong to another repository than the one that the user named.
        outer = (each for each in summary.levels[1 : summary.decisive] if each.status == "found")
        yield "Inside: " + "; ".join(each.title for each in (*outer, level))
    lead = "Closest to a change" if symptom.alternatives > 1 and not level.suspects else "Followed"
    yield f"{lead}: {symptom.name}" + (f", signature {symptom.signature!r}" if symptom.signature else "")
    if summary.options.test and summary.kind != "tests":
        yield "The test ran alone" if symptom.alone else "The test ran with the rest of its program"
    if summary.compiler and summary.kind != "toolchains":
        yield f"Compiler: {summary.compiler}; runner: {summary.runner}"
    for name, count in (("Before", level.before), ("After", level.after)):
        if symptom.threshold and count.runs:
            yield f"{name}: {symptom.threshold.metric} {count.median:.6g} (median of {counted(count.runs, 'run')})"
        elif count.runs:
            rate = rate_of(count.hits, count.runs, fixed=False)
            yield f"{name}: {_hits(count).text if symptom.deterministic else describe(rate)}"
    if summary.example and not symptom.threshold:
        yield "A hit: " + excerpt("\n".join(summary.example.message.strip().splitlines()[:_HIT_LINES]), _HIT_LINES)
    if summary.status != "inconclusive":
        yield "Confidence: " + ("over 99.9%" if summary.probability > 0.999 else f"{summary.probability:.1%}")


def _caveats(level: Level, *, fix: bool) -> Iterator[Text]:
    good_side, (before, after) = level.after if fix else level.before, level.signatures
    if good_side.hits and before.keys() & after.keys():
        where, change = ("after", "lowered") if fix else ("before", "raised")
        yield Text(f"The same failure also appears {where} it, so it only {change} the rate.", "warning")
    elif not fix and not good_side.hits and level.after.hits < level.after.runs:
        yield Text("No run before it hit, but it may only have exposed an older bug.", "quiet")


def _advice(summary: BisectSummary, level: Level) -> Iterator[str]:
    fix, (before, after) = summary.options.find_fix, level.signatures
    good, bad = (level.after, level.before) if fix else (level.before, level.after)
    only_at_bad_end = before.keys() - after.keys() if fix else after.keys() - before.keys()
    if good.hits * bad.runs > 2 * bad.hits * good.runs:
        yield f"If anything, it goes the other way: {'leave out' if fix else 'add'} --find fix to look for that."
    elif only_at_bad_end and before and after:
        yield f"The ends fail differently. To follow one failure, add --signature {shlex.quote(min(only_at_bad_end))}."
    elif not bad.hits and not _threshold(summary):
        yield "It never hit. Check that the test uses what each end builds; `regress amplify` can raise a low rate."


def _levels(summary: BisectSummary) -> Iterator[Block]:
    for index, level in enumerate(summary.levels):
        if not level.tried:
            continue
        yield Heading(f"{'Inside ' if index else ''}{level.title}: {counted(level.size - 1, 'step')}")
        yield _table(summary, level)
        if len(level.tried) > _TABLE_ROWS:
            yield Text(f"{len(level.tried) - _TABLE_ROWS} more were tried; --json lists them.", "quiet")
        if any(each.same_code_as is not None for each in level.tried):
            yield Text('"as step N" means the same machine code as that step, so no runs were needed.', "quiet")
        reasons = {each.untestable: short_name(each.label.name) for each in reversed(level.tried) if each.untestable}
        for reason, name in list(reasons.items())[-_TABLE_ROWS:]:
            yield Text(f"{name} cannot be tested: {excerpt(reason, 1)}")
        if level.obstacle.strip():
            yield Code(excerpt(level.obstacle, _LOG_LINES))
        if index != summary.decisive:
            yield Text(_outcome(level))
        yield from (Text(warning, "warning") for warning in level.warnings)


def _outcome(level: Level) -> str:
    if level.status == "found":
        return f"The change is in {_titled(level.suspects[0])}"
    if level.status == "no_change":
        return "These commits alone change nothing."
    return "This search did not finish." if level.suspects else "Its two ends could not both be measured."


def _table(summary: BisectSummary, level: Level) -> Table:
    def rank(each: TestedPoint) -> tuple[bool, int]:
        return 0 < each.point < level.size - 1, min(abs(each.point - level.first), abs(each.point - level.last))

    threshold, shown = _threshold(summary), sorted(level.tried, key=rank)[:_TABLE_ROWS]
    rows: list[tuple[str | Text, ...]] = []
    for each in sorted(shown, key=lambda each: each.point):
        result = _hits(each.count) if each.count.median is None else Text(f"{each.count.median:.6g}")
        if each.same_code_as is not None:
            result = Text(f"as step {each.same_code_as:,}", "quiet")
        mark = "<--" if level.status == "found" and each.point == level.first else ""
        rows.append((f"{each.point:,}", short_name(each.label.name), result, mark, excerpt(each.label.subject, 1, 120)))
    return Table(("step", _NOUNS[summary.kind], threshold.metric if threshold else "hits", "", ""), rows)


def _hits(count: Count) -> Text:
    return Text(f"{count.hits}/{count.runs}", "bad" if count.hits else "good") if count.runs else Text("-")


def _machine_code(summary: BisectSummary, diff: str) -> Iterator[Block]:
    if diff:
        yield Heading("The ISA just before and after")
        shown = diff_excerpt(diff, _DIFF_LINES)
        yield Code(shown.text, "diff")
        if shown.omitted:
            yield Text(f"{shown.omitted:,} more changed lines are in --json and on the dashboard.", "quiet")
    elif summary.isa:
        yield Text("The kernel's instructions are the same just before and after.", "warning")


def _next_steps(summary: BisectSummary) -> Iterator[Block]:
    if pins := [(pin.name, short_name(pin.before), short_name(pin.after)) for pin in summary.pins]:
        yield Table(("differs", "before", "after"), list(pins))
    yield from map(Text, summary.notes)
    if summary.simulated:
        yield Text(SIMULATOR_NOTE, "quiet")
    spent = f"{counted(summary.runs, 'run')} and {counted(summary.builds, 'build')}"
    yield Text(f"{_headline(summary).text}.", _headline(summary).tone)
    yield Text(f"Stored as run {summary.run}, with {spent}.", "quiet")
    if summary.stopped:
        yield Text(_STOPS[summary.stopped], "warning")
    elif summary.example and summary.example.attempt and not _threshold(summary):
        yield Text(f"To see a hit: regress show {summary.example.attempt}")
    if summary.next_command:
        yield Text("To find the commit, run this beside a clone of that repository:")
        yield Code(_one_option_per_line(summary.next_command), "sh")
    if summary.reduce_command:
        builds = ", with your builds of those two commits" if summary.kind == "git" else ""
        yield Text(f"To shrink the kernel and write the bug report{builds}:")
        yield Code(_one_option_per_line(summary.reduce_command), "sh")


def _one_option_per_line(command: str) -> str:
    words = map(shlex.quote, shlex.split(command))
    return " ".join(f"\\\n  {word}" if word.startswith("-") else word for word in words)
