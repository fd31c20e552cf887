"""Decides which hits a suite's `xfail` entries excuse."""

from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache

from regress.flaky.fisher import Count, total
from regress.flaky.signatures import is_literal, without_assertions
from regress.model import Case, KnownFailure, Result, Toolchain
from regress.patterns import UserPattern
from regress.suite.subsets import matches

FIXED_ALPHA = 0.01  # A flake that is still live looks fixed on about this share of nights.

# Version 0.1 gave these hangs another outcome, and users have copied its signatures into their suites.
_EARLIER_SIGNATURES = {
    "timeout: exit status 124": "fail: exit status 124",
    "timeout: killed by SIGKILL": "crash: killed by SIGKILL",
}
_compiled = lru_cache(maxsize=256)(UserPattern)


def known_failures(case: Case, toolchain: Toolchain, test: str) -> list[KnownFailure]:
    """The entries that cover this inner test, or for "" the case's own result. Some may have expired."""
    return [
        known
        for known in case.xfail
        if (not known.toolchains or any(_matches(each, toolchain) for each in known.toolchains))
        and (not known.test or (test and matches(known.test, test)))
    ]


def has_expired(known: KnownFailure, today: date | None = None) -> bool:
    return known.until is not None and known.until < (today or date.today())


def is_quarantine(known: KnownFailure) -> bool:
    """Such an entry is taken to cover a flake, which may pass many times before its first hit is on record."""
    return bool(known.test or known.ticket or known.until or known.tolerance)


def is_shown_fixed(counts: Sequence[Count]) -> bool | None:
    """Whether the runs since the last hit exclude the rate at which a test used to hit. None if it never hit.

    `counts` has the hits and runs of each stored run, oldest first.
    """
    with_hits = [index for index, (hits, _) in enumerate(counts) if hits]
    if not with_hits:
        return None
    hits, runs = total(counts[with_hits[0] : with_hits[-1] + 1])
    clean_runs = sum(runs for _, runs in counts[with_hits[-1] + 1 :])
    return bool(clean_runs > 0 and (1 - hits / runs) ** clean_runs <= FIXED_ALPHA)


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
