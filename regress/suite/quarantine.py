"""Reads `xfail` entries, from a suite's cases and from `regress.toml`."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from regress.errors import InputError, suggestion
from regress.flaky.intervals import parse_rate
from regress.flaky.signatures import is_literal
from regress.inputs import conform
from regress.model import Case, Command, KnownFailure, Param
from regress.suite.bodies import checked_patterns, listed
from regress.suite.config import config_path, read_config
from regress.suite.schema import CaseTable, ConfigXfailTable, XfailTable
from regress.suite.subsets import matches


def entries_in_suite(
    table: CaseTable, params: Mapping[str, Param], all_values: Mapping[str, tuple[Param, ...]]
) -> tuple[KnownFailure, ...]:
    """The entries of a `[[cases]]` table that apply to its case with these params."""
    if isinstance(table.xfail, str):
        return (KnownFailure(table.xfail),) if table.xfail else ()
    entries = []
    for each in (table.xfail,) if isinstance(table.xfail, XfailTable) else table.xfail:
        for name, values in each.params.items():
            if name not in all_values:
                raise InputError(f"xfail: there is no param {name!r}; {suggestion(name, all_values)}")
            if unknown := [value for value in listed(values) if value not in all_values[name]]:
                raise InputError(f"xfail: {name} is never {unknown[0]!r}; its values are {list(all_values[name])}")
        if each.test and table.kernel is not None:
            raise InputError("xfail: `test` names a test inside a command, and a kernel has none; use `params`")
        entry = _entry(each)
        if _has_params(each, params):
            entries.append(entry)
    return tuple(entries)


def with_config_entries(cases: Sequence[Case]) -> Sequence[Case]:
    """Gives each case the entries of `regress.toml` that match it."""
    entries = _entries_in_config()
    if not entries:
        return cases

    def with_entries(case: Case) -> Case:
        added = [entry for table, entry in entries if _applies_to(table, case) and entry not in case.xfail]
        return replace(case, xfail=(*case.xfail, *added))

    return list(map(with_entries, cases))


def _entries_in_config() -> list[tuple[ConfigXfailTable, KnownFailure]]:
    path, entries = config_path(), []
    for number, given in enumerate(read_config(path).xfail, 1):
        place = f"{path}: xfail {number}"
        table = conform(given, ConfigXfailTable, place)
        try:
            if not (table.case or table.test):
                raise InputError('it has no `case` or `test`; to excuse every case, write case = "*"')
            entries.append((table, _entry(table)))
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
    return entries


def _applies_to(table: ConfigXfailTable, case: Case) -> bool:
    """`case` is a pattern over the id, which may leave out the suite, the params or both."""
    ids = (case.id, f"{case.suite}::{case.name}")
    names = (*ids, *(each.removeprefix(f"{case.suite}::") for each in ids))
    if table.test and not isinstance(case.body, Command):
        return False
    return any(matches(table.case or "*", name) for name in names) and _has_params(table, case.params)


def _has_params(table: XfailTable, params: Mapping[str, Param]) -> bool:
    return all(params.get(name) in listed(values) for name, values in table.params.items())


def _entry(table: XfailTable) -> KnownFailure:
    ticket = str(table.ticket)
    if table.reason is None and not ticket:
        raise InputError("xfail: give a `reason`, a `ticket` or both")
    if not is_literal(table.signature):
        checked_patterns(table.signature, "xfail.signature")
    tolerance = None if table.tolerance is None else parse_rate(table.tolerance)
    return KnownFailure(
        table.reason or ticket, listed(table.toolchains), table.signature, ticket, table.test, table.until, tolerance
    )
