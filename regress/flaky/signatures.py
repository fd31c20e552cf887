"""A signature names a bug. It is a failure's first line without the parts that differ between attempts or builds."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from regress.model import HITS, Outcome, Result

MAX_LINE = 1000  # Bounds the work on a runaway line. A fault is named well before this.
MAX_SIGNATURE = 200

_ESCAPE_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_SOURCE = r"[\w.+-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip|inc|py|rs|ll|mlir|s|sh)"
_ASSERTION = r"Assertion [`'].*' failed"

# These apply in order. Folders differ between two builds of one program, and so does the choice of registers.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^(?:\d+: |==\d+== ?|\[[\d.:, TZ-]+\] )+", ""),
        (rf"(?<![\w.+/-])(?:[\w.+@=~-]*/)+(?={_SOURCE}\b)", ""),
        (r"(?<![\w.+/-])/(?:var/tmp|tmp|dev/shm)/[^\s:'\"`,)]*", "<tmp>"),
        (r"(?<![\w.+/-])/(?:[\w.+@=~-]+/)+", ""),
        (rf":\d+(?=:.*{_ASSERTION})", ""),  # The assertion's text identifies it, and its line may move.
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?|\b\d\d:\d\d:\d\d[\d.]*", "<time>"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "N"),
        (r"\b([vs])(?:\d+\b(?!\[)|\[\d+:\d+\])", r"\1N"),
    )
]

# These numbers are kept, because they say which fault it is.
_KEPT = (
    rf"{_ASSERTION}|\b{_SOURCE}:\d+"
    r"|\b(?:signal|errno|(?:exit|error|return) (?:code|status)|exit(?:ed)?(?: with)?(?: code| status)?)"
    r"[ :=]+-?\d+\b"
)
_VALUE = (
    r"\(nil\)|(?<![\w.])[-+]?(?:0x[0-9a-f]+|(?=[a-f]*\d)[0-9a-f]{8,}|nan|inf"
    r"|(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?(?: ?(?:[nuµm]?s|[KMG]i?B)|f|u?l{0,2}))(?!\w)"
)
_KEPT_OR_VALUE = re.compile(f"(?P<kept>{_KEPT})|{_VALUE}", re.IGNORECASE)
_LIST = re.compile(r"\bN(?:,? ?N\b)+")
_SINGULAR = re.compile(r"\b(N (?:\w+ )?(?:value|element|error|failure|byte|lane|read|time))\b")


def signed(result: Result) -> Result:
    """Gives a signature to a hit, and to an error that is not the machine's, unless the runner gave one."""
    has_fault = result.outcome in HITS or (result.outcome is Outcome.ERROR and not result.machine_fault)
    if result.signature or not has_fault:
        return result
    return replace(result, signature=signature_of(result.outcome, result.message))


def signature_of(outcome: Outcome, message: str, assertions: Iterable[str] = ()) -> str:
    """The message's first line, and then in backticks the failed assertions that this line does not quote.

    The part before the backticks is the whole signature in version 0.1. It must not change, because users have
    copied it into their `xfail` entries.
    """
    name = without_values(message.lstrip()[:MAX_LINE].partition("\n")[0])
    signature = f"{outcome}: {name}" if name else str(outcome)
    unquoted = [each for each in assertions if not re.search(rf"(?<!\w){re.escape(each)}(?!\w)", name)]
    asserted = "; ".join(sorted(unquoted)).replace("`", "'")
    if len(asserted) > MAX_SIGNATURE:
        asserted = f"{asserted[:MAX_SIGNATURE]}... {zlib.crc32(asserted.encode(errors='replace')):08x}"
    return f"{signature} `{asserted}`" if asserted else signature


def without_assertions(signature: str) -> str:
    return re.sub(r" `[^`]*`$", "", signature)


def is_literal(text: str) -> bool:
    """Whether an `xfail` signature quotes source code. As a pattern, `a || b` would match every hit."""
    return "||" in text or (without_assertions(text) != text and ".*" not in text and "\\" not in text)


@lru_cache(maxsize=1024)
def without_values(line: str) -> str:
    line = " ".join(_ESCAPE_CODE.sub("", line).split())
    for pattern, replacement in _REWRITES:
        line = pattern.sub(replacement, line)
    line = _KEPT_OR_VALUE.sub(lambda match: match["kept"] or "N", line)
    return _SINGULAR.sub(r"\1s", _LIST.sub("N", line))[:MAX_SIGNATURE]
