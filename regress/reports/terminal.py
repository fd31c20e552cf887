"""A report as text for a terminal or a log. No word is cut or split, so that ids and commands can be copied."""

import shutil
import sys
import textwrap
from itertools import zip_longest

import click

from regress.reports.document import Block, Bullets, Code, Heading, Report, Table, Text, Tone
from regress.reports.text import one_line, printable

_COLOURS: dict[Tone, str] = {"good": "green", "bad": "red", "warning": "yellow"}
_GAP = "  "
_NAME_WIDTH = 8  # The first column is never narrowed below this.
_PROSE_WIDTH = 34  # A column that is wider than this holds sentences, which can be wrapped.


def render(report: Report) -> str:
    """The text has colour codes. The caller's `click.echo` drops them where they are not wanted."""
    pieces: list[str] = []
    for before, block in zip([None, *report.blocks], report.blocks, strict=False):
        follows_on = isinstance(before, Heading) or (isinstance(before, Text) and not isinstance(block, Table))
        if before is not None and (isinstance(block, Heading) or not follows_on):
            pieces.append("")
        pieces.append(_block(block))
    return "\n".join(pieces)


def _styled(text: str, tone: Tone, bold: bool = False) -> str:
    if not text or (tone == "plain" and not bold):
        return text
    return click.style(text, fg=_COLOURS.get(tone), dim=tone == "quiet" or None, bold=bold or None)


def _block(block: Block) -> str:
    match block:
        case Heading():
            return _styled(one_line(block.text), block.tone, bold=True)
        case Text():
            return _styled(_wrapped(block.text), block.tone)
        case Bullets():
            return "\n".join("  - " + _wrapped(item, indent=4).replace("\n", "\n    ") for item in block.items)
        case Code():
            return textwrap.indent(printable(block.text).rstrip("\n"), "    ")
        case Table():
            return _table(block)


def _wrapped(text: str, indent: int = 0) -> str:
    """Sentences are wrapped only on a terminal. In a log, each stays on one line for grep to find."""
    if not sys.stdout.isatty():
        return printable(text)
    width = shutil.get_terminal_size().columns - indent
    return "\n".join(line for each in printable(text).split("\n") for line in _wrap(each, width))


def _wrap(text: str, width: int) -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False) or [""]


def _table(table: Table) -> str:
    rows = [[Text(name, "quiet") for name in table.columns]]
    rows += [[cell if isinstance(cell, Text) else Text(cell) for cell in row] for row in table.rows]
    rows = [[Text(one_line(cell.text), cell.tone) for cell in row] for row in rows]
    widths = _column_widths([[cell.text for cell in column] for column in zip(*rows, strict=True)])
    return "\n".join(line for row in rows for line in _row_lines(row, widths))


def _column_widths(columns: list[list[str]]) -> list[int]:
    """Fits the terminal, or else 80 columns. Prose is narrowed first, then the names, and then everything else."""
    widths = [max(map(len, column)) for column in columns]
    longest_words = [max((len(word) for text in column for word in text.split()), default=0) for column in columns]
    rest = range(1, len(columns))
    steps = [(index, max(_PROSE_WIDTH, longest_words[index])) for index in rest]
    steps += [(0, _NAME_WIDTH), *((index, longest_words[index]) for index in rest)]
    room = shutil.get_terminal_size().columns - len(_GAP) * (len(columns) - 1)
    for index, narrowest in steps:
        if widths[index] > narrowest and sum(widths) > room:
            widths[index] = max(narrowest, widths[index] - (sum(widths) - room))
    return widths


def _row_lines(row: list[Text], widths: list[int]) -> list[str]:
    """A name that is too long for the first column gets a line of its own."""
    lines = []
    if len(row[0].text) > widths[0]:
        lines.append(_styled(row[0].text, row[0].tone))
        row = [Text(""), *row[1:]]
    wrapped = [_wrap(cell.text, width) for cell, width in zip(row, widths, strict=True)]
    for texts in zip_longest(*wrapped, fillvalue=""):
        cells = zip(texts, row, widths, strict=True)
        lines.append(_GAP.join(_styled(text, cell.tone) + " " * (width - len(text)) for text, cell, width in cells))
    return [line.rstrip() for line in lines]
