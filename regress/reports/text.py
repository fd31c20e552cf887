"""Makes users' text safe to show: no format lets it move a cursor, end a tag or reorder a line."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Colour codes are dropped, and any other control character but tab and newline is spelled out."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(name: str) -> str:
    """Shortens a commit id, and leaves any other name as it is."""
    is_commit = len(name) in (40, 64) and not name.strip("0123456789abcdef")
    return name[:12] if is_commit else name


def excerpt(text: str, lines: int, width: int = 300) -> str:
    """The first and the last lines of a log."""
    kept = text.strip("\n").splitlines()
    if len(kept) > lines:
        head = lines // 3
        kept = [*kept[:head], f"[... {counted(len(kept) - lines, 'line')} ...]", *kept[head - lines :]]
    return "\n".join(line if len(line) <= width else f"{line[:width]} [...]" for line in kept)
