"""Listings as people and FileCheck read them: without addresses and encodings, and with labels for branches."""

import difflib
from itertools import groupby

from regress.isa.code_object import is_named
from regress.isa.disassembly import Instruction, parse_listing

_PADDING = ("s_nop 0", "s_code_end")
_GET_PC = ("s_get_pc", "s_getpc")


def plain_listing(listing: str, entry: str | None = None, numbered: bool = True) -> list[str]:
    """The lines of one function, or of all. Without `numbered` every label is `.L`, so a new one moves no other."""
    instructions = parse_listing(listing)
    functions = [(name, list(body)) for name, body in groupby(instructions, key=lambda each: each.function)]
    targets = sorted({each.target for each in instructions if each.target is not None})
    labels = {target: f".L{number}" if numbered else ".L" for number, target in enumerate(targets)}
    lines = []
    for name, body in _reachable(functions, entry):
        while body and body[-1].text in _PADDING:
            body.pop()
        lines.append(f"{name}:")
        for index, instruction in enumerate(body):
            if instruction.address in labels:
                lines.append(f"{labels[instruction.address]}:")
            lines.append(f"\t{_text(instruction, body[max(index - 2, 0) : index], labels)}")
    return lines


def listing_diff(
    before: str, after: str, entry: str | None = None, names: tuple[str, str] = ("before", "after")
) -> str:
    """A unified diff of two listings, which is empty where only addresses differ."""
    old, new = (plain_listing(listing, entry, numbered=False) for listing in (before, after))
    return "\n".join(difflib.unified_diff(old, new, *names, lineterm=""))


def _reachable(
    functions: list[tuple[str, list[Instruction]]], entry: str | None
) -> list[tuple[str, list[Instruction]]]:
    """The entry, with the labels of hand-written code after it and the functions that may be called."""
    starts = [index for index, (name, _) in enumerate(functions) if entry and is_named(name, entry)]
    if not starts:
        return functions
    chosen = set(starts)
    for index, (_, body) in enumerate(functions):
        inside = range(body[0].address, body[-1].address + 1)
        reached = any(each.target in inside for at in chosen for each in functions[at][1] if each.target)
        if index > starts[0] and (reached or (index - 1 in chosen and _falls_through(functions[index - 1][1]))):
            chosen.add(index)
    if any(each.opcode.startswith(("s_swap", "s_call")) for at in chosen for each in functions[at][1]):
        chosen |= {at for at, (_, body) in enumerate(functions) if not any(i.opcode == "s_endpgm" for i in body)}
    return [functions[index] for index in sorted(chosen)]


def _falls_through(body: list[Instruction]) -> bool:
    last = next((each for each in reversed(body) if each.text not in _PADDING), body[-1])
    return not last.opcode.startswith(("s_endpgm", "s_branch", "s_set_pc", "s_setpc"))


def _text(instruction: Instruction, earlier: list[Instruction], labels: dict[int, str]) -> str:
    head = instruction.text.rpartition(" ")[0]
    if instruction.target is not None:
        return f"{head} {labels[instruction.target]}"
    if instruction.opcode.startswith("s_add") and instruction.operands[-1].kind == "int":
        register = instruction.operands[0].index
        if any(each.opcode.startswith(_GET_PC) and 0 <= register - each.operands[0].index < 2 for each in earlier):
            return f"{head} <offset>"
    return instruction.text
