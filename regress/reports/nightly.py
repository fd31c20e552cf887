"""The parts of a run's report that are for a nightly: what is new, the quarantine, and tests that depend on others."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from regress.errors import ExitCode
from regress.model import NO_TOOLCHAIN, KnownFailure, Verdict
from regress.rates.summary import Alert, Row, RunSummary, StoppedTest
from regress.reports.document import Block, Bullets, Check, Code, Heading, Text
from regress.reports.text import one_line, short_name
from regress.suite.adhoc import case_arguments, is_program_file

_ALERTS_LISTED = 30  # The report should fit a chat message.
_ENTRIES_OFFERED = 3
_QUARANTINE_DAYS = 30
_TITLES = {
    "new_failure": "New failure",
    "new_signature": "New signature",
    "rate_rose": "The rate rose",
    "expired": "Its xfail entry has expired",
    "no_build": "Does not build",
    "error": "Could not be judged",
    "machine_fault": "The machine failed",
    "unfinished": "Did not finish",
}


def alert_blocks(alerts: Sequence[Alert], stopped: Sequence[StoppedTest], ci_url: str | None) -> Iterator[Block]:
    if alerts:
        yield from _new_or_worse(alerts, ci_url)
    elif not stopped:
        yield Heading("Nothing new", "good")
    if stopped:
        yield Heading(f"{len(stopped):,} stopped running", "warning")
        yield Bullets([_stopped_text(each) for each in stopped[:_ALERTS_LISTED]])
        if len(stopped) > _ALERTS_LISTED:
            yield Text(f"{len(stopped) - _ALERTS_LISTED:,} more are in --json.", "quiet")


def _stopped_text(stopped: StoppedTest) -> str:
    if not stopped.skipped:
        return one_line(f"{_name(stopped)} is missing from the output")
    return one_line(f"{_name(stopped)} is now skipped: {stopped.reason or 'no reason given'}")


def _new_or_worse(alerts: Sequence[Alert], ci_url: str | None) -> Iterator[Block]:
    yield Heading(f"{len(alerts):,} new or worse", "bad")
    yield Bullets([_alert_text(alert) for alert in alerts[:_ALERTS_LISTED]])
    if len(alerts) > _ALERTS_LISTED:
        yield Text(f"{len(alerts) - _ALERTS_LISTED:,} more are in --json.", "quiet")
    if ranges := dict.fromkeys("..".join(map(short_name, alert.commits)) for alert in alerts if alert.commits):
        yield Text(f"The commits since the run before: {', '.join(ranges)}")
    if ci_url:
        yield Text(f"The CI job: {ci_url}")


def alert_check(alert: Alert) -> Check:
    is_finding = alert.exit_code is ExitCode.FINDING
    return Check(alert.case.partition("::")[0], _name(alert), "failed" if is_finding else "error", _alert_text(alert))


def _name(subject: Alert | StoppedTest) -> str:
    name = f"{subject.case} {subject.test}".rstrip()
    return name if subject.toolchain == NO_TOOLCHAIN.name else f"{name} on {subject.toolchain}"


def _alert_text(alert: Alert) -> str:
    facts = [_name(alert)]
    if alert.now[1]:
        facts.append("{:,}/{:,}".format(*alert.now) + (" simulated" if alert.simulated else ""))
        facts.append("before {:,}/{:,}".format(*alert.before) if alert.before[1] else "no earlier run")
    if alert.ticket:
        facts.append(f"ticket {alert.ticket}")
    show = f" (regress show {alert.attempt})" if alert.attempt else ""
    return one_line(f"{_TITLES[alert.kind]}: {', '.join(facts)}. {alert.signature}{show}")


def quarantine_notes(rows: Sequence[Row]) -> Iterator[Block]:
    expired: set[KnownFailure] = set()
    for row in rows:
        if row.entry and row.unexpected_pass:
            yield Text(f"Unexpected pass: {row.name} is marked xfail ({entry_text(row.entry)}).", "warning")
            if row.is_shown_fixed:
                yield Text("The runs since its last hit exclude its old rate, so the entry is ready to remove.")
        elif row.entry and row.has_expired and (row.rate.hits or row.entry not in expired):
            expired.add(row.entry)
            text = f"The xfail entry of {row.name} expired after {row.entry.until}: {entry_text(row.entry)}"
            yield Text(text, "bad" if row.rate.hits else "warning")


def entry_text(entry: KnownFailure) -> str:
    return entry.reason if entry.ticket in ("", entry.reason) else f"{entry.reason}, {entry.ticket}"


def entries_to_paste(flakes: Sequence[tuple[str, str, str]]) -> Iterator[Block]:
    """Each flake is a case, a test and a rate."""
    import tomli_w

    entries = []
    for case, test, rate in flakes[:_ENTRIES_OFFERED]:
        keys = {"case": case, **({"test": test} if test else {}), "reason": f"flaky: {rate}", "ticket": ""}
        entries.append("[[xfail]]\n" + tomli_w.dumps({**keys, "until": date.today() + timedelta(_QUARANTINE_DAYS)}))
    if entries:
        yield Text("To quarantine a flake, add its entry to regress.toml and fill in the ticket:")
        yield Code("\n".join(entries), "toml")


def new_flakes(summary: RunSummary) -> list[tuple[str, str, str]]:
    """A hunt for one reproducer's hits has no use for a quarantine, so it gets no entry."""
    if summary.rule.until_hits or summary.rule.rule_out:
        return []
    rows = (row for row in summary.rows if row.verdict is Verdict.FLAKY and row.exit_code is ExitCode.FINDING)
    flakes = {
        (row.job.request.case.id, row.test): f"{row.rate.hits}/{row.rate.runs}"
        for row in rows
        if not (row.entry or is_program_file(row.job.request.case.source))
    }
    return [(*name, rate) for name, rate in flakes.items()]


def order_advice(rows: Sequence[Row]) -> Iterator[Block]:
    """Offers the search for a test that must run first, where that is known or is worth checking."""
    for row in rows:
        case = row.job.request.case
        is_worth_checking = row.test and row.exit_code is ExitCode.FINDING and not case.only_tests
        if row.hits_only_in_its_program:
            yield Text(f"{row.test} seems to depend on a test that runs before it. To find that test:", "warning")
        elif is_worth_checking and not row.job.request.is_imported:
            yield Text(f"To see whether {row.test} hits alone, or only after another test:")
        else:
            continue
        toolchain = row.job.request.toolchain
        options = ["--test", row.test, *([] if toolchain == NO_TOOLCHAIN else ["--toolchain", toolchain.name])]
        yield Code(shlex.join(["regress", "bisect", "tests", *options, *case_arguments(case)]), "sh")
        return
