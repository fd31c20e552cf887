"""`bisect tests`: the history is one test after more and more of the tests that its program runs before it."""

from collections.abc import Sequence

from msgspec.structs import replace

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.measuring.state import SearchState
from regress.bisect.measuring.symptom import AttemptResults, BisectOptions, Symptom
from regress.bisect.summary import BisectSummary
from regress.engine.session import Session
from regress.errors import InputError, suggestion
from regress.model import Case, Command, Job, Toolchain
from regress.runners.command.selection import FILTER_CHARACTERS, OTHER_TESTS

WHOLE_PROGRAM = "whole program"
_TRIES_TO_REACH = 5  # A crash in an earlier test can keep the program from reaching the test.


class TestOrder(History):
    """At point N the program runs the first N of `earlier`, and then the test."""

    def __init__(self, session: Session, case: Case, toolchain: Toolchain, test: str, earlier: Sequence[str]) -> None:
        self.title, self.size = f"the tests before {test}", len(earlier) + 1
        self._session, self._case, self._toolchain = session, case, toolchain
        self._test, self._earlier = test, earlier

    def side(self, point: int) -> str:
        return f"after {point}" if point else "alone"

    def labels(self, points: list[int]) -> list[Label]:
        return [Label(self._earlier[point - 1] if point else "alone") for point in points]

    def built(self) -> set[int]:
        return set(range(self.size))

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        selected = replace(self._case, only_tests=(*self._earlier[:point], self._test))
        return self._session.plan([selected], self._toolchain, self.side(point))


class _WholeProgram(TestOrder):
    """One point, whose run shows the order of the tests."""

    def side(self, point: int) -> str:
        return WHOLE_PROGRAM

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        return self._session.plan([self._case], self._toolchain, WHOLE_PROGRAM)


def bisect_tests(
    session: Session, cases: Sequence[Case], toolchain: Toolchain, options: BisectOptions, max_runs: int | None
) -> BisectSummary:
    case, test = cases[0], options.test or ""
    if len(cases) > 1 or not isinstance(case.body, Command):
        raise InputError("a search for an earlier test needs one case that is a command; select it with -k")
    whole = _WholeProgram(session, case, toolchain, test, [])
    whole.jobs_at(0, None)  # Bad input is refused before a run is stored.
    session.begin({"cases": cases, "toolchain": toolchain.digest, "question": options})
    bisection = Bisection(session, options, max_runs)
    history = TestOrder(session, case, toolchain, test, _tests_before(bisection, whole, case, test))
    if any(OTHER_TESTS in result.evidence for result in _attempts(bisection, history, case, 1)[0].results):
        raise InputError(f"the program cannot be told to run {test} alone; regress knows no filter that it obeys")
    symptom = Symptom(case.id, test, case.deterministic)
    state = bisection.find_culprit(SearchState(bisection.tester, history, symptom, options))
    return bisection.summary("tests", [state], [0])


def _tests_before(bisection: Bisection, whole: History, case: Case, test: str) -> list[str]:
    order: list[str] = []
    for tries in range(1, _TRIES_TO_REACH + 1):
        attempt = _attempts(bisection, whole, case, tries)[tries - 1]
        order = [name for name in attempt.by_test if name]
        if test in order or not any(result.hits for result in attempt.results):
            break
    if test not in order:
        advice = suggestion(test, order) if order else "its output names no tests"
        raise InputError(f"--test: the program did not run {test!r}; {advice}")
    earlier = order[: order.index(test)]
    if not earlier:
        raise InputError(f"{test} is the program's first test, so no other test runs before it")
    if sum(len(name) + 1 for name in (*earlier, test)) > FILTER_CHARACTERS:
        raise InputError(
            f"the names of the {len(earlier):,} earlier tests exceed a filter's limit of {FILTER_CHARACTERS:,} "
            "characters; give the program a filter of its own that keeps the test hitting"
        )
    return earlier


def _attempts(bisection: Bisection, history: History, case: Case, count: int) -> list[AttemptResults]:
    """At least `count` attempts at the history's first point. A resumed run has them already."""
    tester, side = bisection.tester, history.side(0)
    if len(tester.attempts_of(case.id).get(side, [])) < count:
        if not (jobs := tester.open(history, 0, None)):
            raise InputError(f"{case.id} cannot run: {tester.record.untestable[side].reason}")
        tester.run({case.id: 1}, jobs)
    return tester.attempts_of(case.id)[side]
