"""Decides which hits a suite's `xfail` entries excuse."""

from fnmatch import fnmatchcase
from functools import lru_cache

from regress.flaky.signatures import is_literal, without_assertions
from regress.model import Case, KnownFailure, Result, Toolchain
from regress.patterns import UserPattern

# Version 0.1 gave these hangs another outcome, and users have copied its signatures into their suites.
_EARLIER_SIGNATURES = {
    "timeout: exit status 124": "fail: exit status 124",
    "timeout: killed by SIGKILL": "crash: killed by SIGKILL",
}
_compiled = lru_cache(maxsize=256)(UserPattern)


def known_failures(case: Case, toolchain: Toolchain) -> list[KnownFailure]:
    return [
        known
        for known in case.xfail
        if not known.toolchains or any(_matches(each, toolchain) for each in known.toolchains)
    ]


def excuses(known: KnownFailure, hit: Result) -> bool:
    """The signature may be copied from a report as it is, or be a regular expression."""
    earlier = _EARLIER_SIGNATURES.get(hit.signature) or without_assertions(hit.signature)
    texts = {f"{signature}\n{hit.message}" for signature in (hit.signature, earlier)}
    if any(known.signature in text for text in texts):
        return True
    return not is_literal(known.signature) and any(map(_compiled(known.signature).search, texts))


def _matches(pattern: str, toolchain: Toolchain) -> bool:
    """`llvm@22` matches any LLVM 22, whatever it was called on the command line."""
    return fnmatchcase(toolchain.name, pattern) or f"llvm@{toolchain.version}.".startswith(f"{pattern}.")
