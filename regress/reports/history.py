"""The report of `history`, and the words that the dashboard shares with it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, groupby, starmap

from regress.errors import ExitCode
from regress.flaky.intervals import Rate, describe
from regress.history.catalog import CommitRange
from regress.history.query import History, HistoryRow, LastChange
from regress.history.series import SeriesKey
from regress.history.summary import ChangeSummary, HistorySummary, Onset
from regress.history.toolchains import name_with_digest
from regress.model import COUNTED, IMPORT_RUNNER, NO_TOOLCHAIN, Verdict
from regress.reports.decisions import headline_of
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.history_data import row_data, summary_data
from regress.reports.rates import SIMULATOR_NOTE
from regress.reports.text import counted, short_name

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
_Cells = tuple[str | Text, ...]


def history_report(history: History, *, everything: bool = False) -> Report:
    data = {"results": [row_data(row) for row in history.rows], **summary_data(history)}
    if history.is_empty:
        first = "regress repeat -- COMMAND...\nregress run SUITE_OR_FOLDER"
        return Report(data, [Text(f"No runs are stored in {history.database}. To store one:"), Code(first, "sh")])
    if not history.rows and not history.reports:
        return Report(data, [Text(f"Nothing in {history.database} matches.", "warning")], ExitCode.NO_ANSWER)
    limit = None if everything else _RANKED
    blocks = [*_rates(history, everything), *_news(history.summary, limit)]
    blocks += [*_metric_regressions(history.summary, limit), *_new_signatures(history.summary, limit)]
    blocks += _change_points(history.change_points[:limit])
    blocks += [*_flakes(history.summary, limit), *_signatures(history.summary, limit)]
    blocks += [*_expectations(history.summary, limit), *_decisions(history)]
    return Report(data, blocks, checks=[_check(row) for row in history.rows])


def runner_text(key: SeriesKey) -> str:
    name, noted = f"{key.runner} {key.model}".strip(), ", ".join(key.notes)
    return f"{name} ({noted})" if noted else name


def commits_text(commits: CommitRange) -> str:
    dirty = " (with uncommitted changes)" if commits.dirty else ""
    return f"{short_name(commits.good)}..{short_name(commits.bad)}{dirty}"


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def _rates(history: History, everything: bool) -> Iterator[Block]:
    rows = history.rows
    mainline = rows if everything else [row for row in rows if not row.step] or rows
    listed = mainline
    if len({(row.key, row.toolchain_digest) for row in mainline}) > _TABLE_ROWS and not everything:
        listed = _current_problems(mainline, history.summary.newest)
    if listed:
        yield _table(listed, everything)
    if quiet := len(mainline) - len(listed):
        yield Text(f"Not listed: {counted(quiet, 'row')} of passing cases and earlier toolchains (--all).", "quiet")
    if steps := len(rows) - len(mainline):
        yield Text(f"Not listed: {counted(steps, 'row')} from the steps of bisects and compares (--all).", "quiet")
    if any(row.simulated and row.runs for row in mainline):
        yield Text(SIMULATOR_NOTE, "quiet")
    if any(row.runs and not row.static for row in listed):
        yield Text("These intervals allow for more runs being added, so they are wider than a single run's.", "quiet")
    if hit := max((row for row in listed if row.hits), key=lambda row: row.last, default=None):
        replay = "" if hit.runner == IMPORT_RUNNER else f". To run it again: regress replay {hit.hit_attempts[-1]}"
        yield Text(f"To look at a hit: regress show {hit.hit_attempts[-1]}{replay}", "quiet")


def _current_problems(rows: list[HistoryRow], newest: dict[SeriesKey, str]) -> list[HistoryRow]:
    """The rows on each case's newest toolchain, unless all of them are plain passes."""
    current = [row for row in rows if row.toolchain_digest == newest.get(row.key, row.toolchain_digest)]
    troubled = {row.key for row in current if not (row.verdict is Verdict.PASS and row.expected)}
    return [row for row in current if row.key in troubled]


def _table(rows: list[HistoryRow], everything: bool) -> Table:
    builds = Counter(name for name, _ in {(row.toolchain, row.toolchain_digest) for row in rows})
    reused = {name for name, count in builds.items() if count > 1}
    groups = (list(group) for _, group in groupby(rows, lambda row: (row.key, row.toolchain_digest)))
    cells = [cells for group in groups for cells in _group_cells(group, reused, everything)]
    columns = ("Case", "Toolchain", "Runner", "From", "Verdict", "Hits/runs (95% interval)", "Hit ids")
    # A column that says the same in every row is left out. The note under the table names the simulator.
    has_runners = len({(row.simulated, runner_text(row.key)) for row in rows if not row.static}) > 1
    shown = (True, set(builds) != {NO_TOOLCHAIN.name}, has_runners, True, True, True, True)
    return Table(tuple(compress(columns, shown)), [tuple(compress(each, shown)) for each in cells])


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
        if len({each.simulator_model for each in group} - {None}) > 1 and row.simulator_model:
            source += f", model {row.simulator_model}"
        yield *place, f"{source} {row.step[:12]}".strip(), _verdict(row), _rate(row), _ids(row.hit_attempts)


def _ids(attempts: Sequence[int]) -> str:
    return ", ".join(map(str, attempts[-2:]))


def _verdict(row: HistoryRow) -> Text:
    if row.verdict is Verdict.PASS and not row.expected:
        return Text("pass (unexpected: xfail)", "warning")
    if row.hits and row.expected:
        return Text(f"{row.verdict} (xfail)", "warning")
    return Text(row.verdict, _TONES.get(row.verdict, "bad"))


def _rate(row: HistoryRow) -> str:
    uncounted = ", ".join(f"{count} {outcome}" for outcome, count in row.outcomes.items() if outcome not in COUNTED)
    text = f"{row.hits}/{row.runs}" if row.static else describe(Rate(row.hits, row.runs, *row.interval, "anytime"))
    return "; ".join(filter(None, [text if row.runs else "", uncounted]))


def _news(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    for direction, (title, tone) in _SECTIONS.items():
        if news := summary.news(direction):
            yield Heading(title, tone)
            rows: list[_Cells] = [
                (each.key.name, runner_text(each.key), *_sides(each), _day(each.onset.since)) for each in news[:limit]
            ]
            yield from _ranked(("Case", "Runner", "Before", "After", "Since"), rows, len(news))


def _sides(news: ChangeSummary) -> Iterator[str]:
    for side in news.before, news.after:
        yield side.text if news.before.toolchain == news.after.toolchain else f"{side.text} on {side.toolchain}"


def _change_points(points: list[LastChange]) -> Iterator[Block]:
    if points:
        yield Heading("Where each case last changed, and how to find the cause")
    for point in points:
        change = point.change
        sides = ", then ".join(_sides(change))
        yield Text(f"{change.key.name}, {runner_text(change.key)}: {sides}, since {_day(change.onset.since)}")
        if commits := change.onset.commits:
            yield Text(f"Commits: {commits_text(commits)}", "quiet")
        if point.bisects:
            yield Code("\n".join(point.bisects), "sh")


def _metric_regressions(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    if found := summary.metric_regressions:
        yield Heading("Metrics that got worse", "bad")
        rows: list[_Cells] = [
            (each.key.name, each.name, f"{each.before:.6g} to {each.after:.6g}", *_onset_cells(each.onset))
            for each in found[:limit]
        ]
        yield from _ranked(("Case", "Metric", "Median", "Since", "Range"), rows, len(found))


def _onset_cells(onset: Onset) -> tuple[str, str]:
    ranges = [" to ".join(onset.toolchains or ()), commits_text(onset.commits) if onset.commits else ""]
    return _day(onset.since), "; ".join(filter(None, ranges))


def _new_signatures(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    if found := summary.new_signatures:
        yield Heading("New signatures", "bad")
        rows: list[_Cells] = [(each.key.name, each.text, _day(each.since), str(each.attempt)) for each in found[:limit]]
        yield from _ranked(("Case", "Signature", "Since", "Attempt"), rows, len(found))


def _flakes(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    if flakes := summary.flakes:
        yield Heading("Flakes")
        rows: list[_Cells] = [
            (each.key.name, runner_text(each.key), each.counts.text, _day(each.first), _day(each.last))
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


def _expectations(summary: HistorySummary, limit: int | None) -> Iterator[Block]:
    for found in summary.conditions:
        on = "" if found.toolchain == NO_TOOLCHAIN.name else f" on {found.toolchain}"
        yield Heading(f"When {found.table} fails{on}{' (simulated)' if found.simulated else ''}")
        for explanation in found.explanations:
            yield Text(f"{explanation.signature} ({counted(explanation.cases, 'case')}):")
            yield Bullets(list(explanation.conditions) or ["no short condition on params separates them"])
    if entries := summary.quarantine:
        yield Heading("Quarantine: the xfail entries")
        rows: list[_Cells] = [
            (
                each.key.name,
                Text(each.status, "plain" if each.status == "in force" else "warning"),
                *(each.counts.text, str(each.entry.until or ""), each.entry.ticket or each.entry.reason),
            )
            for each in entries[:limit]
        ]
        yield from _ranked(("Case", "Entry", "Now", "Until", "Ticket or reason"), rows, len(entries))


def _decisions(history: History) -> Iterator[Block]:
    rows: list[_Cells] = [
        (f"{each.run.kind} {each.run.id}", _day(each.run.started), each.outcome, each.title, each.detail)
        for each in starmap(headline_of, history.reports)
    ]
    if rows:
        yield Heading("Latest gates and bisects")
        yield Table(("Run", "Started", "Result", "Of", "Details"), rows)


def _check(row: HistoryRow) -> Check:
    name = f"{row.key.name} on {row.toolchain}, {runner_text(row.key)}, run {row.run_ids[-1]} {row.step}".strip()
    group, message = row.case.partition("::")[0], "\n".join([_rate(row), *row.signatures])
    if row.verdict is Verdict.PASS:
        return Check(group, name, "passed", message)
    return Check(group, name, "skipped" if row.expected else "failed" if row.hits else "error", message)
