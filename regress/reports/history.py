"""The report of `history`, its CSV, and the words that the dashboard shares with it."""

import csv
import io
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from regress.errors import ExitCode
from regress.flaky.intervals import describe, rate_of
from regress.history.query import History, HistoryRow, LastChange
from regress.history.series import SeriesKey
from regress.history.summary import CellSummary, ChangeSummary, HistorySummary
from regress.history.toolchains import name_with_digest
from regress.model import COUNTED, IMPORT_RUNNER, NO_TOOLCHAIN, Outcome, Verdict
from regress.reports.decisions import headline_of
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.rates import SIMULATOR_NOTE
from regress.reports.text import counted, one_line

_TABLE_ROWS = 100  # Beyond this, plain passes and earlier toolchains are counted and not listed.
_RUNS_LISTED = 5  # Of one command on one toolchain.
_RUNS_DRAWN = 40
_RANKED = 10
_MARKS = {Verdict.PASS: ".", Verdict.FLAKY: "x", Verdict.FAIL: "X", Verdict.SKIP: "s", Verdict.ERROR: "?"}
_TONES: dict[Verdict, Tone] = {Verdict.PASS: "good", Verdict.SKIP: "quiet"}
_SECTIONS: dict[str, tuple[str, Tone]] = {
    "worse": ("Got worse", "bad"),
    "suspect": ("May have got worse: the runs are too few to be sure", "warning"),
    "better": ("Got better", "good"),
}
_CSV_COLUMNS = (
    *("case", "test", "toolchain", "toolchain_digest", "runner", "simulated", "device_model", "launched"),
    *("runs", "hits", "low", "high", "verdict", "expected", "xfail", *Outcome),
    *("signature", "hit_attempts", "run_ids", "step", "first", "last"),
)
_Cells = tuple[str | Text, ...]


def history_report(history: History, *, everything: bool = False) -> Report:
    data = {"results": [row_data(row) for row in history.rows], **_summary_data(history.summary)}
    if history.is_empty:
        first = "regress repeat -- COMMAND...\nregress run SUITE_OR_FOLDER"
        return Report(data, [Text(f"No runs are stored in {history.database}. To store one:"), Code(first, "sh")])
    if not history.rows and not history.reports:
        return Report(data, [Text(f"Nothing in {history.database} matches.", "warning")], ExitCode.NO_ANSWER)
    limit = None if everything else _RANKED
    blocks = [*_rates(history.rows, everything), *_news(history.summary, limit)]
    blocks += _change_points(history.change_points[:limit])
    blocks += [*_flakes(history.summary, limit), *_signatures(history.summary, limit)]
    blocks += [*_expectations(history.summary), *_decisions(history)]
    return Report(data, blocks, checks=[_check(row) for row in history.rows])


def row_data(row: HistoryRow) -> dict[str, Any]:
    data = msgspec.structs.asdict(row) | {"interval_method": "anytime"}
    return {name: value for name, value in data.items() if value or name not in ("test", "step")}


def history_csv(history: History) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in history.rows:
        cells = msgspec.structs.asdict(row) | {outcome: row.outcomes.get(outcome, 0) for outcome in Outcome}
        cells |= {
            "low": row.interval[0],
            "high": row.interval[1],
            "signature": max(row.signatures, key=row.signatures.__getitem__, default=""),
            "hit_attempts": " ".join(map(str, row.hit_attempts)),
            "run_ids": " ".join(map(str, row.run_ids)),
            "first": datetime.fromtimestamp(row.first, UTC).isoformat(timespec="seconds"),
            "last": datetime.fromtimestamp(row.last, UTC).isoformat(timespec="seconds"),
        }
        writer.writerow({name: _spreadsheet_safe(value) for name, value in cells.items()})
    return text.getvalue()


def _spreadsheet_safe(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def runner_text(key: SeriesKey) -> str:
    if key.simulated:
        return f"{key.runner} (simulated)"
    return f"{key.runner} {key.model}".strip() + (" (via a launcher)" if key.launched else "")


def counts_text(counts: CellSummary) -> str:
    if counts.not_run:
        return counts.not_run
    count = f"{counts.rate.hits}/{counts.rate.runs}"
    if counts.runs == 1:
        return count
    if not counts.runs_that_hit:
        return f"no hit in {counts.runs:,} runs"
    runs = f"hit in {counts.runs_that_hit:,} of {counts.runs:,} runs"
    return f"{runs}, {count} in the latest" if counts.rate.runs > 1 else runs


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def _rates(rows: list[HistoryRow], everything: bool) -> Iterator[Block]:
    mainline = rows if everything else [row for row in rows if not row.step] or rows
    listed = mainline
    if len({(row.key, row.toolchain_digest) for row in mainline}) > _TABLE_ROWS and not everything:
        listed = _current_problems(mainline)
    if listed:
        yield _table(listed, everything)
    if quiet := len(mainline) - len(listed):
        yield Text(f"Not listed: {counted(quiet, 'row')} of passing cases and earlier toolchains (--all).", "quiet")
    if steps := len(rows) - len(mainline):
        yield Text(f"Not listed: {counted(steps, 'row')} from the steps of bisects and compares (--all).", "quiet")
    if any(row.simulated and row.runs for row in mainline):
        yield Text(SIMULATOR_NOTE, "quiet")
    if hit := max((row for row in listed if row.hits), key=lambda row: row.last, default=None):
        replay = "" if hit.runner == IMPORT_RUNNER else f". To run it again: regress replay {hit.hit_attempts[-1]}"
        yield Text(f"To look at a hit: regress show {hit.hit_attempts[-1]}{replay}", "quiet")


def _current_problems(rows: list[HistoryRow]) -> list[HistoryRow]:
    """The rows on each case's last toolchain, unless all of them are plain passes."""
    last = {row.key: row.toolchain_digest for row in rows}
    current = [row for row in rows if row.toolchain_digest == last[row.key]]
    troubled = {row.key for row in current if not (row.verdict is Verdict.PASS and row.expected)}
    return [row for row in current if row.key in troubled]


def _table(rows: list[HistoryRow], everything: bool) -> Table:
    builds = Counter(name for name, _ in {(row.toolchain, row.toolchain_digest) for row in rows})
    reused = {name for name, count in builds.items() if count > 1}
    groups = (list(group) for _, group in itertools.groupby(rows, lambda row: (row.key, row.toolchain_digest)))
    cells = [cells for group in groups for cells in _group_cells(group, reused, everything)]
    columns = ("Case", "Toolchain", "Runner", "From", "Verdict", "Hits/runs (95% interval)", "Ids of hits")
    if set(builds) == {NO_TOOLCHAIN.name}:
        return Table((columns[0], *columns[2:]), [(each[0], *each[2:]) for each in cells])
    return Table(columns, cells)


def _group_cells(group: list[HistoryRow], reused: set[str], everything: bool) -> Iterator[_Cells]:
    """The runs of one case on one toolchain, side by side."""
    first = group[0]
    toolchain = (
        name_with_digest(first.toolchain, first.toolchain_digest) if first.toolchain in reused else first.toolchain
    )
    place = first.key.name, toolchain, runner_text(first.key)
    if len(group) > _RUNS_LISTED and not everything:
        marks = "".join(_MARKS[row.verdict] for row in group[-_RUNS_DRAWN:])
        hit, ran = sum(row.hits > 0 for row in group), sum(row.runs > 0 for row in group)
        hits = [attempt for row in group for attempt in row.hit_attempts[-1:]]
        tone: Tone = "bad" if hit else "good" if ran else "quiet"
        yield *place, f"{len(group):,} runs", Text(marks, tone), f"hit in {hit:,} of {ran:,} runs", _ids(hits)
        group = group[-1:] if group[-1].runs > 1 else []
    for row in group:
        source = f"run {row.run_ids[0]}" if len(row.run_ids) == 1 else f"{len(row.run_ids)} runs, pooled"
        yield *place, f"{source} {row.step[:12]}".strip(), _verdict(row), _rate(row), _ids(row.hit_attempts)


def _ids(attempts: Sequence[int]) -> str:
    return ", ".join(map(str, attempts[-3:]))


def _verdict(row: HistoryRow) -> Text:
    if row.xfail and row.verdict is Verdict.PASS:
        return Text("pass (unexpected: xfail)", "warning")
    if row.hits and row.expected:
        return Text(f"{row.verdict} (xfail)", "warning")
    return Text(row.verdict, _TONES.get(row.verdict, "bad"))


def _rate(row: HistoryRow) -> str:
    uncounted = ", ".join(f"{count} {outcome}" for outcome, count in row.outcomes.items() if outcome not in COUNTED)
    text = f"{row.hits}/{row.runs}" if row.static else describe(rate_of(row.hits, row.runs, fixed=False))
    return "; ".join(filter(None, [text if row.runs else "", uncounted]))


def _news(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    for direction, (title, tone) in _SECTIONS.items():
        if news := summary.news(direction):
            yield Heading(title, tone)
            rows: list[_Cells] = [(each.key.name, runner_text(each.key), *_sides(each)) for each in news[:limit]]
            yield from _ranked(("Case", "Runner", "Before", "After"), rows, len(news))


def _sides(news: ChangeSummary) -> Iterator[str]:
    for side in news.before, news.after:
        when = f"from {_day(side.since)}" if news.before.toolchain == news.after.toolchain else f"on {side.toolchain}"
        yield f"{counts_text(side)} {when}"


def _change_points(points: list[LastChange]) -> Iterator[Block]:
    if points:
        yield Heading("Where it last changed")
    for point in points:
        change = point.change
        yield Text(f"{change.key.name}, {runner_text(change.key)}: {', then '.join(_sides(change))}")
        if point.bisect:
            yield Code(point.bisect, "sh")


def _flakes(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    if flakes := summary.flakes:
        yield Heading("Flakes")
        rows: list[_Cells] = [
            (each.key.name, runner_text(each.key), counts_text(each.counts), _day(each.first), _day(each.last))
            for each in flakes[:limit]
        ]
        yield from _ranked(("Case", "Runner", "Now", "First hit", "Last hit"), rows, len(flakes))


def _signatures(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    if signatures := summary.signatures:
        yield Heading("Signatures")
        rows: list[_Cells] = [
            (
                f"{each.text} (simulated)" if each.simulated else each.text,
                *(str(len(each.keys)), f"{each.count:,}", _day(each.first), _day(each.last), str(each.attempt)),
            )
            for each in signatures[:limit]
        ]
        columns = ("Signature", "Cases", "Attempts", "First seen", "Last seen", "Latest")
        yield from _ranked(columns, rows, len(signatures))


def _ranked(columns: tuple[str, ...], rows: list[_Cells], total: int) -> Iterator[Block]:
    yield Table(columns, rows)
    if total > len(rows):
        yield Text(f"And {total - len(rows):,} more; --all lists them.", "quiet")


def _expectations(summary: HistorySummary) -> Iterator[Block]:
    for found in summary.conditions:
        on = "" if found.toolchain == NO_TOOLCHAIN.name else f" on {found.toolchain}"
        yield Heading(f"When {found.table} fails{on}{' (simulated)' if found.simulated else ''}")
        for explanation in found.explanations:
            yield Text(f"{explanation.signature} ({counted(explanation.cases, 'case')}):")
            yield Bullets(list(explanation.conditions) or ["no short condition on params separates them"])
    if summary.unexpected_passes:
        yield Heading("Marked xfail, but no longer failing", "warning")
        rows: list[_Cells] = [
            (each.key.name, each.counts.toolchain, runner_text(each.key), counts_text(each.counts), each.reason)
            for each in summary.unexpected_passes
        ]
        yield Table(("Case", "Toolchain", "Runner", "Now", "Reason"), rows)


def _decisions(history: History) -> Iterator[Block]:
    rows: list[_Cells] = [
        (f"{each.run.kind} {each.run.id}", _day(each.run.started), each.outcome, each.title, each.detail)
        for each in itertools.starmap(headline_of, history.reports)
    ]
    if rows:
        yield Heading("Latest gates and bisects")
        yield Table(("Run", "Started", "Result", "Of", "Details"), rows)


def _summary_data(summary: HistorySummary) -> dict[str, Any]:
    return {
        "changes": [
            _named(each.key) | {"change": direction, "before": _side(each.before), "after": _side(each.after)}
            for direction in _SECTIONS
            for each in summary.news(direction)
        ],
        "flakes": [
            _named(each.key) | {"signature": each.signature, "first": each.first, "last": each.last}
            for each in summary.flakes
        ],
        "signatures": [
            {
                "signature": each.text,
                "simulated": each.simulated,
                "count": each.count,
                "cases": len(each.keys),
            }
            | {"first": each.first, "last": each.last, "attempt": each.attempt}
            for each in summary.signatures
        ],
        "conditions": summary.conditions,
        "unexpected_passes": [_named(each.key) | {"xfail": each.reason} for each in summary.unexpected_passes],
    }


def _named(key: SeriesKey) -> dict[str, Any]:
    test = {"test": key.test} if key.test else {}
    return {"case": key.case, **test, "runner": key.runner, "simulated": key.simulated}


def _side(counts: CellSummary) -> dict[str, Any]:
    return {
        "toolchain": counts.toolchain,
        "since": counts.since,
        "summary": counts_text(counts),
        "attempt": counts.attempt,
    }


def _check(row: HistoryRow) -> Check:
    name = f"{row.key.name} on {row.toolchain}, {runner_text(row.key)}, run {row.run_ids[-1]} {row.step}".strip()
    group, message = row.case.partition("::")[0], "\n".join([_rate(row), *row.signatures])
    if row.verdict is Verdict.PASS:
        return Check(group, name, "passed", message)
    return Check(group, name, "skipped" if row.expected else "failed" if row.hits else "error", message)
