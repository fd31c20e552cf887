"""A report as text for a terminal or a log. No line is cut short, so that ids and commands can be copied."""

import textwrap

import click

from regress.reports.document import Block, Bullets, Code, Heading, Report, Table, Text, Tone
from regress.reports.text import one_line, printable

_COLOURS: dict[Tone, str] = {"good": "green", "bad": "red", "warning": "yellow"}
_WIDEST_PADDING = 72  # One very long name should not push every other row's columns off the screen.


def render(report: Report) -> str:
    """With colour codes, which the caller's `click.echo` drops where they are not wanted."""
    pieces: list[str] = []
    for before, block in zip([None, *report.blocks], report.blocks, strict=False):
        follows_on = isinstance(before, Heading) or (isinstance(before, Text) and not isinstance(block, Table))
        if before is not None and (isinstance(block, Heading) or not follows_on):
            pieces.append("")
        pieces.append(_block(block))
    return "\n".join(pieces)


def _styled(text: str, tone: Tone, bold: bool = False) -> str:
    if tone == "plain" and not bold:
        return text
    return click.style(text, fg=_COLOURS.get(tone), dim=tone == "quiet" or None, bold=bold or None)


def _block(block: Block) -> str:
    match block:
        case Heading():
            return _styled(one_line(block.text), block.tone, bold=True)
        case Text():
            return _styled(printable(block.text), block.tone)
        case Bullets():
            return "\n".join("  - " + printable(item).replace("\n", "\n    ") for item in block.items)
        case Code():
            return textwrap.indent(printable(block.text).rstrip("\n"), "    ")
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    rows = [[Text(name, "quiet") for name in table.columns]]
    rows += [[cell if isinstance(cell, Text) else Text(cell) for cell in row] for row in table.rows]
    texts = [[one_line(cell.text) for cell in row] for row in rows]
    widths = [min(_WIDEST_PADDING, max(map(len, column))) for column in zip(*texts, strict=True)]
    return "\n".join(
        "  ".join(
            _styled(text, cell.tone) + " " * (width - len(text))
            for cell, text, width in zip(row, row_texts, widths, strict=True)
        ).rstrip()
        for row, row_texts in zip(rows, texts, strict=True)
    )
