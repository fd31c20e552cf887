"""Listings as people and FileCheck read them: without addresses and encodings, and with labels for branches."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from regress.isa.code_object import is_named
from regress.isa.disassembly import Instruction, parse_listing

_GET_PC = ("s_get_pc", "s_getpc")
_ENDS = ("s_endpgm", "s_branch", "s_set_pc", "s_setpc")

_REGISTER = re.compile(r"\b[vsa](\d+|\[\d+:\d+\])| ?/\*.*?\*/")
# The kinds of instruction that an excerpt shows, in order of preference. The last matches every line.
_KINDS = (
    re.compile(r"s_wait(?!_alu)|s_barrier|exec|v_cmpx|_inv|_wb|wmma|mfma"),
    re.compile(r"\t(ds|global|buffer|flat|scratch|tensor|cluster)_|[sv]_nop|s_wait_alu|s_set|branch"),
    re.compile(""),
)

_Function = list[Instruction]


class Excerpt(NamedTuple):
    text: str
    omitted: int  # The changed lines that it leaves out.


def plain_listing(listing: str, entry: str | None = None, numbered: bool = True) -> list[str]:
    """The lines of one kernel, or of all. Without `numbered` every label is `.L`, so adding one renames none."""
    return _lines(_reachable(_functions(parse_listing(listing)), entry), numbered)


def plain_lines(instructions: list[Instruction]) -> list[str]:
    return _lines(_functions(instructions), numbered=True)


def listing_diff(
    before: str, after: str, entry: str | None = None, names: tuple[str, str] = ("before", "after")
) -> str:
    """A unified diff of two listings, which is empty where only addresses differ."""
    old, new = (plain_listing(listing, entry, numbered=False) for listing in (before, after))
    return "\n".join(difflib.unified_diff(old, new, *names, lineterm=""))


def excerpt(diff: str, max_lines: int = 20) -> Excerpt:
    """The lines of a `listing_diff` that matter most. An instruction that only has other registers is no change."""
    lines = diff.splitlines()[2:]
    every_change = [at for at, line in enumerate(lines) if line.startswith(("+", "-"))]
    changed = _changed_beyond_registers(lines) or every_change
    ranks = {at: next(rank for rank, kind in enumerate(_KINDS) if kind.search(lines[at])) for at in changed}
    important = [at for at in changed if _KINDS[ranks[at]].pattern] or changed
    shown: set[int] = set()
    for at in sorted(important, key=ranks.__getitem__)[: 4 * max_lines]:
        # The next unchanged instruction shows where the change is.
        following = next((after for after in range(at, len(lines)) if lines[after][0] not in "+-"), at)
        wanted = shown | {at} | ({following} if lines[following][0] == " " else set())
        if len(wanted) <= max_lines:
            shown = wanted
    text = []
    for previous, at in pairwise([len(lines), *sorted(shown)]):
        if any(not line.startswith(("+", "-")) for line in lines[previous + 1 : at]):
            text.append(" \t...")
        text.append(lines[at])
    return Excerpt("\n".join(text), len(set(every_change) - shown))


def _changed_beyond_registers(lines: list[str]) -> list[int]:
    """Each run of changed lines is compared by itself, so that an instruction that moved counts as a change."""
    changed = []
    opposite = {"+": "-", "-": "+"}
    for is_change, run in groupby(range(len(lines)), key=lambda at: lines[at].startswith(("+", "-"))):
        if is_change:
            texts = {at: _REGISTER.sub("", lines[at]) for at in run}
            counts = Counter(texts.values())
            changed += [at for at, text in texts.items() if counts[text] > counts[opposite[text[0]] + text[1:]]]
    return changed


def _functions(instructions: list[Instruction]) -> list[_Function]:
    bodies = [list(body) for _, body in groupby(instructions, key=lambda each: each.function)]
    for body in bodies:
        while len(body) > 1 and body[-1].is_padding:
            body.pop()
    return bodies


def _reachable(functions: list[_Function], entry: str | None) -> list[_Function]:
    """The entry, with the labels of hand-written code after it and the functions that may be called."""
    starts = [index for index, body in enumerate(functions) if entry and is_named(body[0].function, entry)]
    if not starts:
        return functions
    chosen = set(starts)
    for index, body in enumerate(functions):
        inside = range(body[0].address, body[-1].address + 1)
        reached = any(each.target in inside for at in chosen for each in functions[at] if each.target)
        falls_in = index - 1 in chosen and not functions[index - 1][-1].opcode.startswith(_ENDS)
        if index > starts[0] and (reached or falls_in):
            chosen.add(index)
    if any(each.opcode.startswith(("s_swap", "s_call")) for at in chosen for each in functions[at]):
        chosen |= {at for at, body in enumerate(functions) if not any(each.opcode == "s_endpgm" for each in body)}
    return [functions[index] for index in sorted(chosen)]


def _lines(functions: list[_Function], numbered: bool) -> list[str]:
    targets = sorted({each.target for body in functions for each in body if each.target is not None})
    labels = {target: f".L{number}" if numbered else ".L" for number, target in enumerate(targets)}
    return [line for body in functions for line in _function_lines(body, labels)]


def _function_lines(body: _Function, labels: dict[int, str]) -> Iterator[str]:
    yield f"{body[0].function}:"
    holding_pc: set[int] = set()  # The first number added to these SGPRs is a distance, which any edit changes.
    for instruction in body:
        if instruction.address in labels:
            yield f"{labels[instruction.address]}:"
        text, name, operands = instruction.text, instruction.opcode, instruction.operands
        head = text.rpartition(" ")[0]
        if instruction.target is not None:
            text = f"{head} {labels[instruction.target]}"
        elif name.startswith(_GET_PC):
            holding_pc = {operands[0].index, operands[0].index + 1}
        elif name == "s_add_pc_i64" or (name.startswith("s_add") and operands[0].index in holding_pc):
            holding_pc.difference_update(range(operands[0].index, operands[0].index + operands[0].count))
            text = f"{head} <offset>" if operands[-1].kind == "int" else text
        yield f"\t{text}"
