"""The choices that a toolchain's `runner_settings.sim` can make."""

from collections.abc import Mapping

from regress.errors import InputError, suggestion

# The first value of each is its default.
CHOICES = {"accumulate": ("products-first", "one-by-one")}


def checked_settings(given: Mapping[str, object], place: str) -> dict[str, str]:
    """Every setting with its value, the defaults filled in."""
    for name, value in given.items():
        if name not in CHOICES:
            raise InputError(f"{place}: the sim runner has no setting {name!r}; {suggestion(name, CHOICES)}")
        if value not in CHOICES[name]:
            cure = suggestion(str(value), CHOICES[name])
            raise InputError(f"{place}: the sim setting {name} cannot be {value!r}; {cure}")
    return {name: str(given.get(name, values[0])) for name, values in CHOICES.items()}
