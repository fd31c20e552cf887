"""Keeps the list in docs/simulator.md true to the tables. To rewrite it: python -m tests.sim.test_docs"""

import re
import textwrap
from collections import defaultdict
from itertools import starmap

from regress.sim.library import instruction_families
from regress.sim.settings import ACCUMULATIONS, Settings
from tests.sim.harness import ROOT

PAGE = ROOT / "docs/simulator.md"
OPCODES = [opcode for family in instruction_families().values() for opcode in family]
MARKER = "<!-- From here on the page is written by `python -m tests.sim.test_docs`. -->\n"


def alternatives(words):
    return words[0] if len(words) == 1 else f"{{{','.join(words)}}}"


def folded(opcodes):
    """v_min_i32, v_min_u32, v_max_i32 and v_max_u32 become v_{max,min}_{i32,u32}."""
    endings = defaultdict(list)
    for opcode in sorted(opcodes):
        unit, middle, ending = re.fullmatch(r"([a-z]+_(?:cmpx?_|atomic_|pk_)?)(.+?)(?:_([^_]+))?", opcode).groups("")
        endings[unit, middle, bool(ending)].append(ending)
    middles = defaultdict(list)
    for (unit, middle, has_ending), words in endings.items():
        middles[unit, f"_{alternatives(words)}" if has_ending else ""].append(middle)
    return [
        f"{unit}{alternatives(words[start : start + 6])}{ending}"
        for (unit, ending), words in middles.items()
        for start in range(0, len(words), 6)
    ]


def section(title, opcodes):
    words = textwrap.fill(" ".join(folded(opcodes)), 110, break_long_words=False)
    return f"\n### {title.rstrip('.')}\n\n```text\n{words}\n```\n"


def unfolded(word):
    if not (braces := re.search(r"\{(.*?)\}", word)):
        return [word]
    return [each for choice in braces[1].split(",") for each in unfolded(word.replace(braces[0], choice, 1))]


def test_the_page_lists_exactly_what_is_modelled():
    blocks = re.findall(r"```text\n(.*?)```", PAGE.read_text().partition(MARKER)[2], re.DOTALL)
    listed = {opcode for word in " ".join(blocks).split() for opcode in unfolded(word)}
    assert listed == set(OPCODES), "run `python -m tests.sim.test_docs`"


def test_no_two_families_claim_an_opcode():
    assert len(OPCODES) == len(set(OPCODES))


def test_every_setting_is_documented():
    page = PAGE.read_text()
    assert [word for word in (*Settings._fields, *ACCUMULATIONS) if f"`{word}`" not in page] == []


if __name__ == "__main__":
    PAGE.write_text(
        PAGE.read_text().partition(MARKER)[0] + MARKER + "".join(starmap(section, instruction_families().items()))
    )
