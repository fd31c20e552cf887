"""Listings as people and FileCheck read them: without addresses and encodings, and with labels for branches."""

import difflib
from collections.abc import Iterator
from itertools import groupby

from regress.isa.code_object import is_named
from regress.isa.disassembly import Instruction, parse_listing

_GET_PC = ("s_get_pc", "s_getpc")
_ENDS = ("s_endpgm", "s_branch", "s_set_pc", "s_setpc")

_Function = list[Instruction]


def plain_listing(listing: str, entry: str | None = None, numbered: bool = True) -> list[str]:
    """The lines of one kernel, or of all. Without `numbered` every label is `.L`, so a new one moves no other."""
    return _lines(_reachable(_functions(parse_listing(listing)), entry), numbered)


def plain_lines(instructions: list[Instruction]) -> list[str]:
    return _lines(_functions(instructions), numbered=True)


def listing_diff(
    before: str, after: str, entry: str | None = None, names: tuple[str, str] = ("before", "after")
) -> str:
    """A unified diff of two listings, which is empty where only addresses differ."""
    old, new = (plain_listing(listing, entry, numbered=False) for listing in (before, after))
    return "\n".join(difflib.unified_diff(old, new, *names, lineterm=""))


def _functions(instructions: list[Instruction]) -> list[_Function]:
    bodies = [list(body) for _, body in groupby(instructions, key=lambda each: each.function)]
    for body in bodies:
        while len(body) > 1 and body[-1].pads:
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
    holding_pc: set[int] = set()  # What is first added to these SGPRs is a distance, which any change moves.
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
