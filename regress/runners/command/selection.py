"""`--test`: runs only some of the tests inside a command, and keeps only their results."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from regress.model import Outcome, Result
from regress.outputs.gtest import GtestReader
from regress.runners.waiting import off_the_clock
from regress.suite.subsets import matches

FILTER_CHARACTERS = 60_000  # The limit on a test filter's length. Linux refuses an argument of 128 KiB.
OTHER_TESTS = "other_tests"  # In a result's evidence: how many tests ran that were not selected.
_TESTS_NAMED = 5

# Runs the command with this reader's filter for these tests.
FilteredRun = Callable[[str, tuple[str, ...]], list[Result]]


class TestSelection:
    """The first run shows which framework the program uses.

    It has googletest's filter, which other programs ignore. So a googletest program never runs its other tests, and
    any other program runs them once, in a run that is not counted.
    """

    def __init__(self, patterns: tuple[str, ...], reader_of: Mapping[str, str]) -> None:
        self._patterns = patterns
        self._names = frozenset(patterns)
        self._wildcards = [pattern for pattern in patterns if "*" in pattern]
        self._reader_of = reader_of
        self._filter: tuple[str, tuple[str, ...]] | None = None

    def run(self, run: FilteredRun) -> list[Result]:
        if self._filter:
            return self.selected(run(*self._filter))
        results = run(GtestReader.name, self._patterns)
        tests = [result.test for result in results if result.test]
        readers = {self._reader_of[test] for test in tests if test in self._reader_of}
        if len(readers) != 1 or readers == {GtestReader.name}:
            return self.selected(results)
        # A test that a crash kept the program from reaching is still known by name.
        wanted = dict.fromkeys([*filter(self._is_selected, tests), *sorted(self._names.difference(self._wildcards))])
        if not wanted:
            return self.selected(results)
        self._filter = readers.pop(), tuple(wanted)
        with off_the_clock():  # The attempt's time went to the first run. This one keeps to the timeout by itself.
            return self.selected(run(*self._filter))

    def _is_selected(self, test: str) -> bool:
        return test in self._names or any(matches(pattern, test) for pattern in self._wildcards)

    def selected(self, results: Sequence[Result]) -> list[Result]:
        others = [result for result in results if result.test and not self._is_selected(result.test)]
        kept = [result for result in results if not result.test or self._is_selected(result.test)]
        if any(result.test for result in kept):
            return (
                [replace(each, evidence=each.evidence | {OTHER_TESTS: len(others)}) for each in kept]
                if others
                else kept
            )
        if failures := [result for result in kept if result.hits or result.machine_fault]:
            return failures
        if ended := next((each for each in others if each.outcome in (Outcome.CRASH, Outcome.TIMEOUT)), None):
            return [Result(Outcome.ERROR, message=f"the program ended in {ended.test}, before any selected test")]
        errors = [each for each in kept if each.outcome is Outcome.ERROR and " no tests" not in each.message]
        found = ", ".join(result.test for result in others[:_TESTS_NAMED])
        message = f"no test matches --test {' or '.join(self._patterns)}" + (f"; it has {found}" if found else "")
        return errors or [Result(Outcome.SKIP, message=message)]
