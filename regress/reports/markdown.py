"""A report as Markdown, to paste into a pull request or a job summary."""

import re

from regress.reports.document import Block, Bullets, Code, Heading, Report, Table, Text
from regress.reports.text import one_line, printable

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"}
# An underscore inside a word and a bracket that starts no link are left alone, so that ids stay legible.
_SPECIAL = re.compile(r"[&<>\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|(?<!\w)@|^[#+=-]")


def render(report: Report) -> str:
    return "\n\n".join(_block(block, first=index == 0) for index, block in enumerate(report.blocks))


def escaped(text: str) -> str:
    text = _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), one_line(text).strip())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)  # Or it would start a list.


def _block(block: Block, first: bool) -> str:
    match block:
        case Heading():
            return f"{'##' if first else '###'} {escaped(block.text)}"
        case Text():
            return escaped(block.text)
        case Bullets():
            return "\n".join(f"- {escaped(item)}" for item in block.items)
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", printable(block.text)))])
            return f"{fence}{block.language}\n{printable(block.text).rstrip()}\n{fence}"
        case Table():
            header = [_row(block.columns), "|" + "---|" * len(block.columns)]
            return "\n".join(header + [_row(row) for row in block.rows])


def _row(cells: tuple[str | Text, ...]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: str | Text) -> str:
    if isinstance(cell, str):
        return escaped(cell)
    return f"**{escaped(cell.text)}**" if cell.tone == "bad" and cell.text.strip() else escaped(cell.text)
