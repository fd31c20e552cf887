"""What the races that the simulator saw do to a result."""

from collections.abc import Sequence

import msgspec

from regress.model import HITS, Outcome, Result
from regress.sim.program import Race


def with_races(result: Result, races: Sequence[Race], races_are_hits: bool, stale_load: str | None) -> Result:
    """Every result keeps them as evidence. A hit also names the first in its message, and the others in its log."""
    if not races and not stale_load:
        return result
    if races_are_hits and races and result.outcome is Outcome.PASS:
        result = msgspec.structs.replace(result, outcome=Outcome.FAIL, message=_summary_of(races[0]))
    evidence = result.evidence | ({"races": msgspec.to_builtins(races)} if races else {})
    if result.outcome not in HITS:
        return msgspec.structs.replace(result, evidence=evidence)
    message = [result.message, *(race.text for race in races[:1])]
    if stale_load:
        message.append(f"a load saw an old value in its workgroup's cache: {stale_load}")
    if races:
        evidence["clashes"] = evidence["races"]  # The name that version 0.1 gave them.
    log = "\n".join([result.log, *(race.text for race in races[1:])]).lstrip()
    return msgspec.structs.replace(result, message="\n".join(message), log=log, evidence=evidence)


def _summary_of(race: Race) -> str:
    """The same for one race under any seed, as the signature is made from it."""
    place = "a register" if race.register else race.buffer or "LDS"
    opcodes = sorted(access.instruction.strip("`").partition(" ")[0] for access in (race.first, race.second))
    return f"race on {place} between {' and '.join(opcodes)}"
