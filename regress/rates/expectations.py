"""`xfail`: which hits a suite has said that it knows of."""

import re
from fnmatch import fnmatchcase

from regress.model import Case, KnownFailure, Result, Toolchain


def known_failures(case: Case, toolchain: Toolchain) -> list[KnownFailure]:
    return [
        known
        for known in case.xfail
        if not known.toolchains or any(_names(each, toolchain) for each in known.toolchains)
    ]


def excuses(known: KnownFailure, hit: Result) -> bool:
    """The signature may be copied from a report as it is, or be a regular expression."""
    text = f"{hit.signature}\n{hit.message}"
    return known.signature in text or re.search(known.signature, text) is not None


def _names(pattern: str, toolchain: Toolchain) -> bool:
    """`llvm@22` is any 22, whatever it was called on the command line."""
    return fnmatchcase(toolchain.name, pattern) or f"llvm@{toolchain.version}.".startswith(f"{pattern}.")
