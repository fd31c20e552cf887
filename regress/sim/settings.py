"""The choices that a toolchain's `runner_settings.sim` can make."""

from collections.abc import Mapping
from typing import NamedTuple

from regress.errors import InputError, suggestion

ACCUMULATIONS = ("products-first", "one-by-one")
_LARGEST_BUDGET = 2**63 - 1


class Settings(NamedTuple):
    accumulate: str = ACCUMULATIONS[0]
    instruction_budget: int = 100_000_000  # For each wave.


def checked_settings(given: Mapping[str, object], place: str) -> Settings:
    for name in given:
        if name not in Settings._fields:
            raise InputError(f"{place}: the sim runner has no setting {name!r}; {suggestion(name, Settings._fields)}")
    accumulate, budget = (given.get(name, default) for name, default in Settings._field_defaults.items())
    if accumulate not in ACCUMULATIONS:
        fix = suggestion(str(accumulate), ACCUMULATIONS)
        raise InputError(f"{place}: the sim setting accumulate cannot be {accumulate!r}; {fix}")
    if type(budget) is not int or not 1 <= budget <= _LARGEST_BUDGET:
        raise InputError(f"{place}: the sim setting instruction_budget must be a positive whole number, not {budget!r}")
    return Settings(str(accumulate), budget)
