"""`--shard` and `--test`: a part of the cases, and some of the tests inside them."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from regress.errors import InputError, NothingSelectedError
from regress.model import Case, Command, Record


class Subset(Record):
    tests: tuple[str, ...] = ()
    shard: int = 1
    shards: int = 1

    def of(self, cases: Sequence[Case]) -> list[Case]:
        if self.tests:
            commands = [replace(case, only_tests=self.tests) for case in cases if isinstance(case.body, Command)]
            if cases and not commands:
                raise InputError("--test selects tests inside a command, and no selected case is a command; use -k")
            cases = commands
        # The cases are dealt out in the order of their ids, so that the order of the suite files does not matter.
        dealt = set(sorted(case.id for case in cases)[self.shard - 1 :: self.shards])
        if cases and not dealt:
            raise NothingSelectedError(f"shard {self.shard}/{self.shards} is empty; use at most {len(cases):,} shards")
        return [case for case in cases if case.id in dealt]


def unmatched_patterns(cases: Iterable[Case], tests: Collection[str]) -> list[str]:
    """The patterns of `--test` that selected none of these tests, as a misspelt one does."""
    patterns = dict.fromkeys(pattern for case in cases for pattern in case.only_tests)
    return [pattern for pattern in patterns if not any(test and matches(pattern, test) for test in tests)]


def matches(pattern: str, name: str) -> bool:
    """Only `*` is special, because the names of tests and cases are full of brackets and question marks."""
    if "*" not in pattern:
        return pattern == name
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))
